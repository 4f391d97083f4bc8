#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pmulog_fuzz::read_everything(bytes));

//! The wall time of `analyze`, beside perf 6.12's and on every kind of input, as Markdown tables.
//!
//! `bench-analyze DIR [WORD...]` keeps its inputs, about 6 GB, in DIR. It runs the cases whose table
//! (`perf` or `every`), command and input hold every WORD between them. It needs GNU time and python3.

mod beside_perf;
mod every;
mod inputs;
mod timing;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (directory, words) = arguments.split_first().expect("usage: bench-analyze DIR [WORD...]");
    let directory = std::path::absolute(directory).unwrap();
    let is_wanted = |case: String| words.iter().all(|word| case.contains(word));
    beside_perf::print(&directory, |ours, input| is_wanted(format!("perf {ours} {input}")));
    every::print(&directory, |ours, input| is_wanted(format!("every {ours} {input}")));
}

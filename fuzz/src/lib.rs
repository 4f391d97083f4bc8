//! What the targets share: `analyze`'s importers, compiled from their own source.

#[path = "../../analyze/src/import/mod.rs"]
pub mod import;

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use pmulog_format::chunk::Fields;
use tempfile::NamedTempFile;

/// Reads all of an input. An error is a right answer. A panic is not, nor is a broken promise.
pub fn read_everything(bytes: &[u8]) {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    FILE.as_file().write_all_at(bytes, 0).unwrap();
    FILE.as_file().set_len(bytes.len() as u64).unwrap();
    for source in import::open(FILE.path(), &import::Options::default()).unwrap_or_default() {
        let events = source.description().checkpoint.events.len();
        for block in 0..source.sample_blocks() {
            let _may_fail = source.read_samples(block, Fields::ALL, &mut |event, _| {
                assert!(event < events, "a sample is of no event");
                Ok(())
            });
        }
        let _may_fail = source.read_counters(&mut |reading| {
            for count in &reading.counts {
                assert!((count.event as usize) < events, "a count is of no event");
                assert!(count.value.is_none_or(|value| !value.is_nan()), "a value is NaN");
                assert!(count.coverage.is_none_or(|share| (0.0..=1.0).contains(&share)));
            }
            Ok(())
        });
    }
}

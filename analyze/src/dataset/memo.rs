//! Results that more than one report needs, each kept under its type.

use std::any::Any;
use std::sync::{Arc, Mutex};

use anyhow::Result;

#[derive(Default)]
pub struct Memo(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Memo {
    /// No lock is held while `make` runs, so two threads may both do the work.
    pub fn get_or<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let kept = self.0.lock().unwrap().iter().find_map(|own| own.clone().downcast().ok());
        kept.map_or_else(|| Ok(self.keep(make()?)), Ok)
    }

    pub fn keep<T: Any + Send + Sync>(&self, value: T) -> Arc<T> {
        let value = Arc::new(value);
        self.0.lock().unwrap().push(value.clone());
        value
    }
}

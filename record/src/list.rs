//! `rec list`: the events that can be named on this machine.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::columns::columns;
use crate::event::{Inventory, Name, glob};
use crate::sys::Place;

#[derive(Debug, Serialize)]
pub struct Listing {
    pub events: Vec<Name>,
}

impl Listing {
    /// Tracepoints run to thousands, so they appear only for a pattern.
    pub fn new(inventory: &Inventory, pattern: Option<&str>) -> Result<Listing> {
        let mut events = inventory.names()?;
        if let Some(pattern) = pattern {
            let tracepoint = |name| Name { name, source: "tracepoint", description: String::new() };
            events.extend(inventory.tracepoint_names().into_iter().map(tracepoint));
            let anywhere = glob(&format!("*{pattern}*"));
            events.retain(|event| anywhere.is_match(&event.name));
        }
        events.retain(|event| event.source != "generic" || exists(inventory, &event.name));
        ensure!(
            !events.is_empty(),
            "no event of this machine matches `{}`",
            pattern.unwrap_or_default()
        );
        Ok(Listing { events })
    }
}

/// Only the kernel knows which generic events it maps. A lack of rights says nothing of that.
fn exists(inventory: &Inventory, name: &str) -> bool {
    inventory.pmus.iter().filter_map(|pmu| inventory.generic(name, pmu)).any(|event| {
        let attr = crate::validate::for_known_code(&event);
        let error = inventory.host.open_trial(&[attr], Place::THIS_THREAD).err();
        !matches!(
            error.and_then(|error| error.raw_os_error()),
            Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP)
        )
    })
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let row =
            |event: &Name| [event.name.clone(), event.source.to_owned(), event.description.clone()];
        f.write_str(&columns(&self.events.iter().map(row).collect::<Vec<_>>(), &[]))
    }
}

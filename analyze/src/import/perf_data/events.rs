//! The events of a file, and which of them wrote a record.

use std::collections::BTreeMap;

use anyhow::Result;
use pmulog_format::catalog::{generic, is_core_pmu};
use pmulog_format::chunk::Fields;
use pmulog_format::meta::Event;
use pmulog_format::perf::{Attr, Record, SampleDecoder, sample_type};
use pmulog_format::{Cursor, limits};
use rustc_hash::FxHashMap;

use super::cpu_map;
use crate::import::EVENT_LIMIT;

/// Kernel ids: there is one for each event on each CPU or thread.
const ID_LIMIT: usize = 1 << 23;
const ATTR_BYTES_LIMIT: usize = 4096;
const TRACEPOINT: u32 = 2;
const BREAKPOINT: u32 = 5;

#[derive(Default)]
pub struct Events {
    pub attrs: Vec<Attr>,
    /// What the file has said of each so far.
    pub described: Vec<Event>,
    /// Decoders that keep no field: they only check a sample.
    pub checkers: Vec<SampleDecoder>,
    by_id: FxHashMap<u64, u32>,
    ids: u64,
    /// The flags that any event has.
    any_flags: u64,
}

impl Events {
    pub fn add(&mut self, attr_bytes: &[u8], ids: &[u8]) -> Result<()> {
        let index = self.attrs.len() as u32;
        self.ids += ids.len() as u64 / 8;
        limits::check("the number of events", u64::from(index) + 1, EVENT_LIMIT)?;
        limits::check("the number of event ids", self.ids, ID_LIMIT)?;
        limits::check("the size of an event", attr_bytes.len() as u64, ATTR_BYTES_LIMIT)?;
        let attr = Attr::parse(attr_bytes);
        self.checkers.push(SampleDecoder::new(&attr, Fields::default())?);
        self.attrs.push(attr);
        self.any_flags |= attr.flags;
        self.described.push(Event { attr: attr_bytes.to_vec(), group: index, ..Event::default() });
        self.by_id.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), index)));
        Ok(())
    }

    /// Pipe mode's record: an attribute, which gives its own size, and then its ids.
    pub fn add_from_record(&mut self, mut body: Cursor) -> Result<()> {
        let size = body.clone().u64()? >> 32;
        let attr = body.take(if size == 0 { 64 } else { size })?;
        self.add(attr, body.rest())
    }

    /// A record that gives an event its unit, scale, name or CPUs.
    pub fn update(&mut self, mut body: Cursor) -> Result<()> {
        let (what, id) = (body.u64()?, body.u64()?);
        let Some(index) = self.with_id(id) else { return Ok(()) };
        let event = &mut self.described[index as usize];
        let text = body.clone().text(body.rest().len() as u64)?;
        match what {
            0 => event.unit = Some(text),
            1 => event.scale = Some(f64::from_bits(body.u64()?)).filter(|scale| scale.is_normal()),
            2 => event.name = text,
            3 => event.cpus = cpu_map::from_record(body)?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub fn with_id(&self, id: u64) -> Option<u32> {
        if self.attrs.len() == 1 { Some(0) } else { self.by_id.get(&id).copied() }
    }

    /// perf lays out the samples of all events so that their ids are in one place.
    #[inline]
    pub fn of_sample(&self, record: &Record) -> Option<usize> {
        match self.checkers.first()?.id(record) {
            // What perf itself wrote has the id 0.
            None | Some(0) => Some(0),
            Some(id) => self.with_id(id).map(|index| index as usize),
        }
    }

    /// The layout of a record's trailer. Layouts can differ only if each ends in its id.
    pub fn trailer_layout(&self, record: &Record) -> Attr {
        let first = self.attrs.first().copied().unwrap_or_default();
        let id = record.body().last_chunk().filter(|_| first.samples(sample_type::IDENTIFIER));
        let index = id.and_then(|id| self.with_id(u64::from_le_bytes(*id)));
        let attr = index.map_or(first, |index| self.attrs[index as usize]);
        Attr { flags: attr.flags | self.any_flags & Attr::BUILD_ID, ..attr }
    }
}

/// The name in sysfs of the PMU that an attribute is for.
pub fn pmu_name(attr: &Attr, pmus: &BTreeMap<String, u32>) -> Option<String> {
    let is_generic = matches!(attr.pmu_type, generic::HARDWARE | generic::CACHE);
    let number =
        if is_generic { (attr.config >> generic::PMU_SHIFT) as u32 } else { attr.pmu_type };
    let listed = pmus.iter().find(|&(_, &listed)| listed == number).map(|(name, _)| name.as_str());
    let core = || pmus.keys().find(|name| is_core_pmu(name)).map_or("cpu", String::as_str);
    let name = listed.or_else(|| match attr.pmu_type {
        generic::HARDWARE | generic::CACHE | generic::RAW => Some(core()),
        generic::SOFTWARE => Some("software"),
        TRACEPOINT => Some("tracepoint"),
        BREAKPOINT => Some("breakpoint"),
        _ => None,
    });
    name.map(str::to_owned)
}

/// A name in perf's syntax, for an event that the file does not name.
pub fn name_from_attr(attr: &Attr, pmu: Option<&str>) -> String {
    let Attr { pmu_type, config, .. } = *attr;
    let level = match (attr.has(Attr::EXCLUDE_USER), attr.has(Attr::EXCLUDE_KERNEL)) {
        (false, true) => "u",
        (true, false) => "k",
        _ => "",
    };
    let precise_ip = (attr.flags >> 15 & 3) as usize;
    let modifiers = format!("{level}{}", "p".repeat(precise_ip));
    let raw = (pmu_type == generic::RAW).then(|| format!("r{config:x}"));
    match (generic::name(pmu_type, config).or(raw), pmu) {
        (Some(name), _) if modifiers.is_empty() => name,
        (Some(name), _) => format!("{name}:{modifiers}"),
        (None, Some(pmu)) => format!("{pmu}/config={config:#x}/{modifiers}"),
        (None, None) => format!("type{pmu_type}/config={config:#x}/{modifiers}"),
    }
}

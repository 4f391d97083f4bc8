//! Source lines, from the debug information of builds that are on this machine.

use std::path::PathBuf;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use pmulog_format::chunk::Mapping;
use pmulog_format::symbols::SymbolTable;
use rustc_hash::FxHashMap;

use super::binaries::Binaries;
use super::names::bias;
use crate::tables::MappingRow;

type Build = Option<(SymbolTable, Vec<PathBuf>)>;

pub struct Lines<'a> {
    binaries: &'a Binaries,
    symbolizer: Symbolizer,
    builds: FxHashMap<String, Build>,
}

impl<'a> Lines<'a> {
    pub fn new(binaries: &'a Binaries) -> Self {
        // The files were checked against the build id; a debug link's target would not be.
        let symbolizer =
            Symbolizer::builder().set_debug_dirs(Some::<[PathBuf; 0]>([])).enable_demangling(false);
        Lines { binaries, symbolizer: symbolizer.build(), builds: FxHashMap::default() }
    }

    /// `file:line` of the innermost inlined code at an address.
    pub fn at(&mut self, row: &MappingRow, address: u64) -> Option<String> {
        let hex = row.build_id.as_ref()?;
        let build = self.builds.entry(hex.clone()).or_insert_with(|| {
            let build_id = hex::decode(hex).ok()?;
            let table = self.binaries.table(&build_id, &row.mapping)?;
            Some((table, self.binaries.of_build(&build_id, &row.mapping)))
        });
        let (table, files) = build.as_ref()?;
        let (start, length, offset) = (row.start.0, row.bytes as u64, row.offset as u64);
        let mapping =
            Mapping { start, length, offset, executable: row.executable, ..Mapping::default() };
        let address = address.wrapping_sub(bias(table, &mapping)?);
        files.iter().find_map(|file| {
            let source = Source::Elf(Elf::new(file));
            let symbol = self
                .symbolizer
                .symbolize_single(&source, Input::VirtOffset(address))
                .ok()?
                .into_sym()?;
            let innermost = symbol
                .inlined
                .last()
                .map_or(symbol.code_info.as_deref(), |f| f.code_info.as_ref())?;
            Some(format!("{}:{}", innermost.file.display(), innermost.line?))
        })
    }
}

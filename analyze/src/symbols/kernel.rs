//! Names for a kernel whose recording does not carry them.

use std::fs;

use memchr::memmem;
use pmulog_format::chunk::Mapping;
use pmulog_format::symbols::{KERNEL, SymbolTable};

use super::binaries::{Binaries, map_plain, perf_cache};
use super::names::Origin;

/// A table with the addresses that the recorded boot had.
///
/// perf names a reference symbol after the mapping's path and gives its address as the offset, so
/// a table from another boot of the same build can be moved into place. Modules cannot be.
pub(super) fn table(kernel: &Mapping, origin: &Origin, binaries: &Binaries) -> Option<SymbolTable> {
    let reference = kernel.path.strip_prefix(KERNEL).filter(|name| !name.is_empty())?;
    let from_kallsyms = |text: &[u8]| {
        let end = memmem::find(text, format!(" {reference}\n").as_bytes())?;
        let line = text[..end].rsplit(|&byte| byte == b'\n').next()?;
        let address =
            u64::from_str_radix(str::from_utf8(line).ok()?.split(' ').next()?, 16).ok()?;
        (address != 0).then(|| (SymbolTable::from_kallsyms(text), address))
    };
    let cached = || {
        let copy = perf_cache()?.join(KERNEL).join(hex::encode(&kernel.build_id)).join("kallsyms");
        from_kallsyms(&map_plain(&copy)?)
    };
    let running =
        || from_kallsyms(&is_running(kernel, origin).then(|| fs::read("/proc/kallsyms").ok())??);
    let vmlinux = || {
        let table = binaries.table(&kernel.build_id, "")?;
        let text = table.segments.iter().find(|segment| segment.executable)?.address;
        (reference == "_text").then_some((table, text))
    };
    let (mut table, address) = cached().or_else(running).or_else(vmlinux)?;
    let shift = kernel.offset.wrapping_sub(address);
    table.segments.clear();
    if shift != 0 {
        // Without a build id, only the same layout shows that this is the same boot.
        (!kernel.build_id.is_empty()).then_some(())?;
        table
            .symbols
            .iter_mut()
            .for_each(|symbol| symbol.address = symbol.address.wrapping_add(shift));
        table.symbols.retain(|symbol| symbol.address.wrapping_sub(kernel.start) < kernel.length);
    }
    Some(table)
}

fn is_running(kernel: &Mapping, origin: &Origin) -> bool {
    if kernel.build_id.is_empty() {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").ok();
        return origin.same_host && release.as_deref().map(str::trim) == origin.kernel.as_deref();
    }
    fs::read("/sys/kernel/notes")
        .is_ok_and(|notes| memmem::find(&notes, &kernel.build_id).is_some())
}

//! Completes the mappings of a file: their build ids, and the true extent of the kernel's.

use anyhow::Result;
use pmulog_format::Cursor;
use pmulog_format::chunk::{Detail, Mapping, Sideband};
use pmulog_format::perf::Record;
use rustc_hash::FxHashMap;

const KERNEL: &str = "[kernel.kallsyms]";
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
/// No kernel's image is larger, and none begins further before its reference symbol.
const KERNEL_BYTES: u64 = 1 << 30;

/// The privilege level in a record's `misc` bits.
pub mod level {
    pub const MASK: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const GUEST_KERNEL: u16 = 4;
    pub const GUEST_USER: u16 = 5;
}

/// By path. The id is empty where two builds had one path, since either might be meant.
#[derive(Default)]
pub struct BuildIds(FxHashMap<String, Vec<u8>>);

impl BuildIds {
    pub fn add(&mut self, record: &Record) -> Result<()> {
        let mut input = Cursor::new(record.body());
        let (_pid, padded, size) = (input.u32()?, input.take(20)?, input.u32()? & 0xff);
        let mut path = input.text(input.rest().len() as u64)?;
        match record.misc & level::MASK {
            level::GUEST_KERNEL | level::GUEST_USER => return Ok(()),
            // Where perf found the kernel's image, it lists that file instead.
            level::KERNEL if path.contains("vmlinu") && !path.contains(".ko") => {
                path = KERNEL.into()
            }
            _ => {}
        }
        // Before perf 5.11 the size is not given, and shorter ids are padded with zeros.
        let unpadded = [0, 8, 16].into_iter().find(|&size| padded[size..].iter().all(|&b| b == 0));
        let given = (record.misc & MISC_BUILD_ID_SIZE != 0).then_some(size.min(20) as usize);
        let id = &padded[..given.or(unpadded).unwrap_or(20)];
        let known = self.0.entry(path).or_insert_with(|| id.to_vec());
        if known != id {
            known.clear();
        }
        Ok(())
    }
}

pub fn complete(sideband: &mut [Sideband], build_ids: &BuildIds) {
    let mut kernels = Vec::new();
    let mut module_starts = Vec::new();
    for record in sideband {
        let Detail::Map(map) = &mut record.detail else { continue };
        let is_kernel = map.path.starts_with(KERNEL);
        if map.build_id.is_empty() {
            let listed = build_ids.0.get(if is_kernel { KERNEL } else { &map.path });
            map.build_id = listed.cloned().unwrap_or_default();
        }
        if is_kernel {
            kernels.push(map);
        } else if record.pid == Sideband::NO_TASK {
            module_starts.push(map.start);
        }
    }
    module_starts.sort_unstable();
    kernels.into_iter().for_each(|kernel| bound_kernel(kernel, &module_starts));
}

/// Old releases of perf say that the kernel starts at 0, or ends with the address space. Its
/// `offset` is the address of the symbol that ends its path, and can be relied on.
fn bound_kernel(kernel: &mut Mapping, module_starts: &[u64]) {
    if kernel.offset == 0 && kernel.start == 0 {
        // `kptr_restrict` hid the addresses.
        (kernel.start, kernel.length) = (1 << 63, u64::MAX >> 1);
        return;
    }
    let stated_end = kernel.start.saturating_add(kernel.length);
    if kernel.offset.saturating_sub(kernel.start) > KERNEL_BYTES {
        kernel.start = kernel.offset;
    }
    let next_module = module_starts.get(module_starts.partition_point(|&at| at <= kernel.start));
    let ends = [stated_end, next_module.copied().unwrap_or(u64::MAX)];
    let lengths = ends.into_iter().map(|end| end.saturating_sub(kernel.start));
    kernel.length = lengths.filter(|&length| length > 0).fold(KERNEL_BYTES, u64::min);
}

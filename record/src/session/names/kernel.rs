//! The names of kernel addresses, without holding all of `/proc/kallsyms` in memory.

use std::io::{self, BufRead};

use pmulog_format::symbols::{SymbolTable, Wanted};

/// The lines of one address, which may have several names.
#[derive(Clone, Default)]
struct Lines {
    address: u64,
    text: Vec<u8>,
}

impl Lines {
    fn offer(&mut self, address: u64, line: &[u8], is_better: bool) {
        if is_better || self.text.is_empty() {
            self.address = address;
            self.text.clear();
        }
        if address == self.address {
            self.text.extend_from_slice(line);
        }
    }
}

/// Between two wanted addresses only two symbols matter: the lowest ends the symbol before, and
/// the highest names the next address.
pub fn table(mut kallsyms: impl BufRead, addresses: &[u64]) -> io::Result<SymbolTable> {
    // A return address is named by the instruction before it.
    let mut edges: Vec<u64> =
        addresses.iter().flat_map(|&address| [address - 1, address]).collect();
    edges.sort_unstable();
    let mut gaps = vec![(Lines::default(), Lines::default()); edges.len() + 1];
    let mut line = Vec::new();
    while kallsyms.read_until(b'\n', &mut line)? > 0 {
        let digits = line.split(|&byte| byte == b' ').next().unwrap_or_default();
        if let Ok(Ok(address)) = str::from_utf8(digits).map(|it| u64::from_str_radix(it, 16)) {
            // Code at 0 means that the kernel hides every address from this user.
            if address == 0 && line.get(digits.len() + 1) == Some(&b'T') {
                break;
            }
            let (lowest, highest) = &mut gaps[edges.partition_point(|&edge| edge < address)];
            lowest.offer(address, &line, address < lowest.address);
            highest.offer(address, &line, address > highest.address);
        }
        line.clear();
    }
    let text: Vec<u8> =
        gaps.into_iter().flat_map(|gap| [gap.0.text, gap.1.text]).flatten().collect();
    let mut table = SymbolTable::from_kallsyms(&text);
    table.keep(&Wanted::new(edges.iter().map(|&edge| edge..edge.saturating_add(1))));
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sampled_symbols_are_kept_with_their_true_sizes() {
        // Modules come last, in no order.
        let kallsyms = "0000 A percpu\n1000 T first\n1100 t __alias\n1100 T second\n1200 T third\n\
                        1300 T fourth\n1400 T fifth\n9100 t late\t[m]\n9000 t early\t[m]\n";
        let table = table(kallsyms.as_bytes(), &[0x1150, 0x1400, 0x9050]).unwrap();
        let kept: Vec<_> = table.symbols.iter().map(|it| (&*it.name, it.size)).collect();
        assert_eq!(
            kept,
            [("second", 0x100), ("fourth", 0x100), ("fifth", 0x7c00), ("early", 0x100)]
        );
    }

    #[test]
    fn hidden_addresses_give_no_names() {
        assert_eq!(table(&b"0000 T first\n0000 T second\n"[..], &[0x1150]).unwrap().symbols, []);
    }
}

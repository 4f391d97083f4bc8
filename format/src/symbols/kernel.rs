//! The symbols of the kernel and its modules, from the text of `/proc/kallsyms`.

use std::io::{self, BufRead, Read};

use super::{Candidate, KERNEL, Sieve, SymbolTable, Wanted, hexadecimal, settle};

impl SymbolTable {
    /// It is empty if the kernel hid the addresses.
    pub fn from_kallsyms(text: &[u8]) -> SymbolTable {
        SymbolTable::sift_kallsyms(text, &Wanted::all()).expect("a slice can always be read")
    }

    /// The same, holding no more in memory than what is wanted.
    pub fn sift_kallsyms(mut kallsyms: impl BufRead, wanted: &Wanted) -> io::Result<SymbolTable> {
        const PIECE_BYTES: u64 = 32 << 10;
        let (mut sieve, mut piece, mut image_start) = (Sieve::new(wanted), Vec::new(), None);
        while kallsyms.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
            kallsyms.read_until(b'\n', &mut piece)?;
            let lines = lines(&piece);
            offer(&lines, wanted, &mut sieve);
            let first = || lines.iter().find(|line| line.1.ends_with(b" _stext"));
            image_start = image_start.or_else(|| Some(first()?.0));
            // The kernel is slow to make this text. Its own image comes first, in order.
            let image_so_far = image_start.zip(lines.last().filter(|it| !it.1.ends_with(b"]")));
            if image_so_far.is_some_and(|(at, last)| at == 0 || wanted.lies_within(at..last.0)) {
                break;
            }
            piece.clear();
        }
        let symbols = settle(sieve.kept(), wanted);
        Ok(SymbolTable { path: KERNEL.into(), symbols, ..Self::default() })
    }
}

/// Each line with its address, which is nonsense if the line is.
fn lines(text: &[u8]) -> Vec<(u64, &[u8])> {
    let append = |value: u64, digit: &u8| value << 4 | u64::from((digit & 15) + 9 * (digit >> 6));
    let unended = (!text.ends_with(b"\n")).then_some(text.len());
    let (mut start, ends) = (0, memchr::memchr_iter(b'\n', text).chain(unended));
    let lines = ends.map(|end| {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        (line.iter().take_while(|&&byte| byte != b' ').fold(0, append), line)
    });
    lines.collect()
}

/// Of a rising run that nothing wanted interrupts, only the ends matter. That is most lines.
fn offer(lines: &[(u64, &[u8])], wanted: &Wanted, sieve: &mut Sieve<Vec<u8>>) {
    let mut gap = 0..0;
    for (index, &(address, line)) in lines.iter().enumerate() {
        let neighbours = lines.get(index.wrapping_sub(1)).zip(lines.get(index + 1));
        let is_inner = neighbours.is_some_and(|(&(before, _), &(after, _))| {
            if !gap.contains(&before) {
                gap = wanted.gap_from(before);
            }
            before < address && address < after && after < gap.end
        });
        if !is_inner && let Some(symbol) = symbol(line) {
            sieve.offer(symbol);
        }
    }
}

fn symbol(line: &[u8]) -> Option<Candidate<Vec<u8>>> {
    // The last symbol of a module would otherwise swallow whatever lies before the next one.
    const LONGEST_BYTES: u64 = 1 << 20;
    let mut words = line.split(u8::is_ascii_whitespace);
    let address = hexadecimal(words.next()?).filter(|&address| address != 0)?;
    let binding = match words.next()? {
        b"a" | b"A" => return None,
        b"w" | b"W" => 2,
        kind => u8::from(kind.first()?.is_ascii_lowercase()),
    };
    let limit = address.saturating_add(LONGEST_BYTES);
    Some(Candidate { address, size: 0, limit, binding, name: words.next()?.to_vec() })
}

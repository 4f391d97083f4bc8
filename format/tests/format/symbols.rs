//! Names for addresses, from ELF files, the kernel's list and a JIT's.

use std::fs::File;

use pmulog_format::symbols::{SymbolTable, Wanted};

fn at(addresses: &[u64]) -> Wanted {
    Wanted::new(addresses.iter().map(|&address| address..address + 1))
}

fn names_and_sizes(table: &SymbolTable) -> Vec<(&str, u64)> {
    table.symbols.iter().map(|symbol| (&*symbol.name, symbol.size)).collect()
}

/// Modules come last, in no order, and may lie below the kernel's image.
const KALLSYMS: &[u8] = b"0000 A percpu\n1000 T _stext\n1100 t __alias\n1100 T second\n\
    1200 T third\n1300 T fourth\n1400 T fifth\n9100 t late\t[m]\n9000 t early\t[m]\n0800 t low\t[n]\n";

#[test]
fn the_kernels_symbols_reach_to_the_next_one() {
    let sifted = |addresses| SymbolTable::sift_kallsyms(KALLSYMS, &at(addresses)).unwrap();
    let expected = [("second", 0x100), ("fifth", 0x7c00), ("early", 0x100)];
    assert_eq!(names_and_sizes(&sifted(&[0x1150, 0x1400, 0x9050])), expected);
    assert_eq!(names_and_sizes(&sifted(&[0x12ff])), [("third", 0x100)]);
    assert_eq!(names_and_sizes(&sifted(&[0x810, 0x1100])), [("low", 0x800), ("second", 0x100)]);
    assert_eq!(SymbolTable::from_kallsyms(KALLSYMS).symbols.len(), 8);
}

#[test]
fn sifting_the_kernels_list_gives_the_names_that_all_of_it_gives() {
    let line = |row: u64| format!("{:x} t name{row}\n", 0x1000 + row / 2 * 3 + row / 5);
    let text: String = (0..200).map(line).collect();
    for address in 0xff0..0x1180 {
        let (wanted, mut expected) =
            (at(&[address, address + 40]), SymbolTable::from_kallsyms(text.as_bytes()));
        expected.keep(&wanted);
        assert_eq!(SymbolTable::sift_kallsyms(text.as_bytes(), &wanted).unwrap(), expected);
    }
}

#[test]
fn hidden_kernel_addresses_give_no_names() {
    assert_eq!(SymbolTable::from_kallsyms(b"0000 T _stext\n0000 T second\n").symbols, []);
}

#[test]
fn a_later_line_of_a_jit_replaces_an_earlier_one() {
    let table = SymbolTable::from_perf_map(7, b"0x100 10 old\nnonsense\n80 8 a b\r\n100 20 new\n");
    assert_eq!(names_and_sizes(&table), [("a b", 8), ("new", 0x20)]);
    assert_eq!([0x7f, 0x87, 0x88, 0x11f].map(|it| table.find(it)), [None, Some(0), None, Some(1)]);
}

#[test]
fn sifting_a_binary_gives_the_names_that_its_whole_table_gives() {
    let path = std::env::current_exe().unwrap();
    let whole = SymbolTable::from_elf(&std::fs::read(&path).unwrap()).unwrap();
    assert!(whole.symbols.iter().any(|symbol| symbol.name.contains("sifting_a_binary_gives")));
    for step in [1, 7, 1000] {
        let edges = whole.symbols.iter().step_by(step).zip(0..);
        let edges = edges.map(|(it, turn)| it.address + [0, it.size - 1, it.size][turn % 3]);
        let (wanted, mut expected) = (at(&edges.collect::<Vec<_>>()), whole.clone());
        expected.keep(&wanted);
        let sifted = SymbolTable::elf_symbols(File::open(&path).unwrap(), &wanted).unwrap();
        assert!(sifted == expected.symbols, "every {step}");
    }
}

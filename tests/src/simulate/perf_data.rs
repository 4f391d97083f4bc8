//! The same samples as a perf.data file, so that perf can be timed on them.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use pmulog_format::chunk::Detail;
use pmulog_format::perf::{Attr, CONTEXT_USER, sample_type::*};

use super::Simulation;
use super::program::USER_MODE;

const HEADER_BYTES: u64 = 104;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() / 8 + 1) * 8, 0);
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [&(padded(text).len() as u32).to_le_bytes()[..], &padded(text)].concat()
}

fn record(out: &mut impl Write, kind: u32, misc: u64, body: &[u8]) {
    out.write_all(&pair(kind, (body.len() as u32 + 8) << 16 | misc as u32).to_le_bytes()).unwrap();
    out.write_all(body).unwrap();
}

impl Simulation {
    pub fn write_perf_data(&self, path: &Path) {
        let program = self.program.as_ref().expect("perf.data holds only samples");
        let (attr, mut out) =
            (Attr::parse(&program.event.attr), BufWriter::new(File::create(path).unwrap()));
        out.write_all(&[&[0; HEADER_BYTES as usize][..], &program.event.attr, &[0; 16]].concat())
            .unwrap();
        let data_start = out.stream_position().unwrap();
        for sideband in program.sideband(self.cpus()) {
            let task = pair(sideband.pid, sideband.tid);
            match sideband.detail {
                Detail::Comm { name, .. } => {
                    record(&mut out, 3, 0, &[words(&[task]), padded(&name)].concat())
                }
                Detail::Map(mapping) => {
                    let mut build_id =
                        [&[mapping.build_id.len() as u8, 0, 0, 0], &mapping.build_id[..]].concat();
                    build_id.resize(24, 0);
                    let (misc, protection) =
                        if mapping.executable { (1 << 14, 5) } else { (1 << 13, 3) };
                    let body = [
                        words(&[task, mapping.start, mapping.length, 0]),
                        build_id,
                        words(&[pair(protection, 2)]),
                        padded(&mapping.path),
                    ];
                    record(&mut out, 10, USER_MODE | misc, &body.concat());
                }
                _ => {}
            }
        }
        let (mut written, mut body) = (0, Vec::new());
        program.each(self, |sample| {
            body.clear();
            body.extend([sample.ip, pair(sample.pid, sample.tid), sample.time_ns]);
            body.extend(attr.samples(ADDR).then_some(sample.addr));
            body.extend([sample.cpu.into(), sample.period]);
            if attr.samples(CALLCHAIN) {
                body.extend(
                    [sample.callers.len() as u64 + 2, CONTEXT_USER, sample.ip]
                        .iter()
                        .chain(&sample.callers),
                );
            }
            if attr.samples(BRANCH_STACK) {
                body.extend(
                    [sample.branches.len() as u64].iter().chain(sample.branches.as_flattened()),
                );
            }
            body.extend(attr.samples(WEIGHT | WEIGHT_STRUCT).then_some(sample.weight));
            body.extend(attr.samples(DATA_SRC).then_some(sample.data_src));
            record(&mut out, 9, USER_MODE, &words(&body));
            written += 1;
            if written % 4096 == 0 {
                record(&mut out, 68, 0, &[]);
            }
        });
        let data_end = out.stream_position().unwrap();
        let features = self.features(&program.event.attr, &program.event.name);
        let mut offset = data_end + 16 * features.len() as u64;
        for (_, body) in &features {
            out.write_all(&words(&[offset, body.len() as u64])).unwrap();
            offset += body.len() as u64;
        }
        features.iter().for_each(|(_, body)| out.write_all(body).unwrap());
        let (entry_bytes, bits) =
            (data_start - HEADER_BYTES, features.iter().map(|(bit, _)| 1 << bit).sum());
        out.rewind().unwrap();
        let header = [
            HEADER_BYTES,
            entry_bytes,
            HEADER_BYTES,
            entry_bytes,
            data_start,
            data_end - data_start,
            0,
            0,
            bits,
        ];
        out.write_all(&[b"PERFILE2".to_vec(), words(&header)].concat()).unwrap();
    }

    /// The host, architecture, CPU count, event names and NUMA topology, by their bits.
    fn features(&self, attr: &[u8], event: &str) -> [(u32, Vec<u8>); 5] {
        let nodes = self.checkpoint.machine.nodes.len() as u32;
        let each = self.cpus() / nodes;
        let node = |node: u32| {
            [
                node.to_le_bytes().to_vec(),
                words(&[1 << 26, 1 << 25]),
                string(&format!("{}-{}", node * each, (node + 1) * each - 1)),
            ]
            .concat()
        };
        [
            (3, string("simulated")),
            (6, string("x86_64")),
            (7, words(&[pair(self.cpus(), self.cpus())])),
            (
                12,
                [words(&[pair(1, attr.len() as u32)]), attr.to_vec(), vec![0; 4], string(event)]
                    .concat(),
            ),
            (14, nodes.to_le_bytes().into_iter().chain((0..nodes).flat_map(node)).collect()),
        ]
    }
}

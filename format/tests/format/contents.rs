//! What frames hold, as values that can be compared, and a recording whose values are planted.

use pmulog_format::chunk::{
    Detail, Field, Fields, LossCause, Mapping, PageNode, Reads, Samples, Sideband, Stall,
};
use pmulog_format::frame::{self, Frame, Kind, Piece, Pieces};
use pmulog_format::meta::{Checkpoint, End, Event, Instant, Meaning, Note, Role};
use pmulog_format::perf::{Attr, CONTEXT_USER, sample_type as bit};
use pmulog_format::symbols::{Segment, Symbol, SymbolTable};
use pmulog_format::{Encoder, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Checkpoint(Box<Checkpoint>),
    End(End),
    Note(Note),
    Symbols(SymbolTable),
    Samples(u32, Box<Samples>),
    Reads(u32, Reads),
    Sideband(Vec<Sideband>),
    Stalls(Vec<Stall>),
    PageNodes(Vec<PageNode>),
}

impl Content {
    /// `None` for a kind that this release does not know.
    pub fn of(frame: &Frame) -> Result<Option<Content>> {
        let stream = frame.header.stream;
        Ok(Some(match frame.header.kind {
            Kind::CHECKPOINT => Content::Checkpoint(frame.json()?),
            Kind::END => Content::End(frame.json()?),
            Kind::NOTE => Content::Note(frame.json()?),
            Kind::SYMBOLS => Content::Symbols(frame.json()?),
            Kind::SAMPLES => {
                let mut samples = Box::<Samples>::default();
                samples.read(frame, Fields::ALL)?;
                Content::Samples(stream, samples)
            }
            Kind::READS => Content::Reads(stream, Reads::read(frame)?),
            Kind::SIDEBAND => Content::Sideband(Sideband::read(frame)?),
            Kind::STALLS => Content::Stalls(Stall::read(frame)?),
            Kind::PAGE_NODES => Content::PageNodes(PageNode::read(frame)?),
            _ => return Ok(None),
        }))
    }

    pub fn write(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Content::Checkpoint(it) => encoder.json(Kind::CHECKPOINT, it.start.time_ns, it, out),
            Content::End(end) => encoder.json(Kind::END, end.time_ns, end, out),
            Content::Note(note) => encoder.json(Kind::NOTE, START_NS, note, out),
            Content::Symbols(table) => encoder.json(Kind::SYMBOLS, START_NS, table, out),
            Content::Samples(event, samples) => encoder.chunk(*event, &**samples, out),
            Content::Reads(group, reads) => encoder.chunk(*group, reads, out),
            Content::Sideband(rows) => encoder.chunk(0, &rows[..], out),
            Content::Stalls(rows) => encoder.chunk(0, &rows[..], out),
            Content::PageNodes(rows) => encoder.chunk(0, &rows[..], out),
        }
    }
}

pub fn file_of(contents: &[Content]) -> Vec<u8> {
    let (mut encoder, mut file) = (Encoder::default(), frame::file_header());
    contents.iter().for_each(|content| content.write(&mut encoder, &mut file).unwrap());
    file
}

/// The frames of an undamaged file.
pub fn frames(file: &[u8]) -> Vec<Frame<'_>> {
    let frame = |piece| match piece {
        Ok(Piece::Frame(frame)) => frame,
        other => panic!("{other:?}"),
    };
    Pieces::new(file).map(frame).collect()
}

pub fn contents(file: &[u8]) -> Vec<Content> {
    frames(file).iter().filter_map(|frame| Content::of(frame).unwrap()).collect()
}

const START_NS: u64 = 5_000_000_000;
const CODE: u64 = 0x5555_0000_1000;

/// A frame of every kind, with every codec. A golden file holds this, so it must never change.
pub fn planted(rows: u64) -> Vec<Content> {
    let end = End { time_ns: 2 * START_NS, exit_status: Some(3), ..End::default() };
    let stall = |row: u64| Stall {
        time_ns: START_NS + row * 4_000_000,
        gap_ns: 10_000 + row,
        read_ns: 600,
        smis: row.checked_sub(1).map(|smis| smis as u32),
        preempted: row == 2,
    };
    let page = |row| PageNode { time_ns: START_NS + row, pid: 42, address: row << 12, node: 1 };
    let mut reads = Reads::default();
    for (cpu, row) in [0, 72].into_iter().flat_map(|cpu| (0..rows / 4).map(move |row| (cpu, row))) {
        let times = (row * 1000, row * 250);
        reads.push(START_NS + row * 1000, Some(cpu), row / 50, times, &[(1 << 60) + row * row]);
    }
    vec![
        Content::Checkpoint(checkpoint().into()),
        Content::Sideband(sideband()),
        Content::Samples(0, samples(rows).into()),
        Content::Reads(1, reads),
        Content::Stalls((0..4).map(stall).collect()),
        Content::PageNodes((0..3).map(page).collect()),
        Content::Note(Note::Clock(Instant { time_ns: START_NS + 1, wall_ns: -1 })),
        Content::Symbols(symbols()),
        Content::End(end),
    ]
}

fn checkpoint() -> Checkpoint {
    let sample_type = bit::IP | bit::TID | bit::TIME | bit::ADDR | bit::CALLCHAIN | bit::WEIGHT;
    let attr = Attr { pmu_type: 1, config: 2, sample_period: 1, sample_type, ..Attr::default() };
    let event =
        |name: &str, role, group| Event { name: name.into(), role, group, ..Event::default() };
    Checkpoint {
        recording: "00112233aabbccdd".into(),
        recorder: "simulated".into(),
        labels: [("rack".into(), "\"7\",\nrow é".into())].into(),
        start: Instant { time_ns: START_NS, wall_ns: 1_800_000_000_000_000_001 },
        events: vec![
            Event { attr: attr.to_bytes(), ..event("page-faults", Role::Sampled, 0) },
            Event { meaning: Some(Meaning::Tsc), ..event("msr/tsc/", Role::Counted, 1) },
        ],
        ..Checkpoint::default()
    }
}

fn samples(rows: u64) -> Samples {
    let mut samples = Samples::default();
    samples.rows = rows as usize;
    for row in 0..rows {
        let ip = CODE + row * row % 97 * 16;
        for (field, value) in [
            (Field::Misc, 2),
            (Field::Ip, ip),
            (Field::Task, (42 + row % 2) << 32 | 42),
            (Field::Time, START_NS + row * 250_000 + row * row % 1009),
            (Field::Addr, if row % 7 == 0 { u64::MAX - row } else { (1 << 53) + 1 + row * 4096 }),
            (Field::Cpu, row / 200 * 72),
            (Field::Weight, 30 + row % 11 * 40),
            (Field::StackDepth, 2 + row % 4),
        ] {
            samples[field].push(value);
        }
        samples[Field::Stack].extend([CONTEXT_USER, ip]);
        samples[Field::Stack].extend((0..row % 4).rev().map(|depth| CODE + 0x800 + depth));
    }
    samples
}

fn sideband() -> Vec<Sideband> {
    let mapping = Mapping {
        start: CODE,
        length: 0x1000,
        offset: 0x1000,
        executable: true,
        inode: 9,
        path: "/opt/my app".into(),
        build_id: vec![0xab; 20],
    };
    let details = [
        Detail::Fork { parent_pid: 1, parent_tid: 2 },
        Detail::Comm { name: "app".into(), exec: true },
        Detail::Map(mapping),
        Detail::Throttle { event: Some(0) },
        Detail::Unthrottle { event: None },
        Detail::Lost { count: 17, cause: LossCause::Hardware, event: Some(0) },
        Detail::Other(vec![17, 0, 0, 0, 0, 0, 8, 0]),
        Detail::Exit,
    ];
    let row = |(row, detail): (u32, _)| {
        let time_ns = START_NS + u64::from(row);
        Sideband { time_ns, cpu: row.checked_sub(1), pid: 42, tid: 42, detail }
    };
    (0..).zip(details).map(row).collect()
}

fn symbols() -> SymbolTable {
    let (offset, address, executable) = (0x1000, 0x1000, true);
    SymbolTable {
        path: "/opt/my app".into(),
        build_id: vec![0xab; 20],
        segments: vec![Segment {
            offset,
            address,
            file_bytes: 4096,
            memory_bytes: 4096,
            executable,
        }],
        symbols: vec![Symbol { address, size: 0x800, name: "_Z4workv".into() }],
        ..SymbolTable::default()
    }
}

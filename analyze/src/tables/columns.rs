//! The columns of `samples` and `branches`. They are filled a column at a time, and only on demand.

use arrow::datatypes::DataType;
use pmulog_format::chunk::Field;

use super::{ColumnSpec, Schema, label_type};

/// Stands for null in a nullable column while that is still a plain `i64` slice.
pub const NULL: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Flag,
    Small,
    Wide,
    /// A name, held as a number until it is written.
    Label,
}

macro_rules! columns {
    ($($(#[doc = $help:literal])+ $variant:ident $name:literal $kind:ident $($nullable:literal)? [$($field:ident),*];)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Column { $($(#[doc = $help])+ $variant),+ }

        impl Column {
            pub const COUNT: usize = [$($name),+].len();

            pub fn name(self) -> &'static str {
                match self { $(Column::$variant => $name),+ }
            }

            pub fn kind(self) -> Kind {
                match self { $(Column::$variant => Kind::$kind),+ }
            }

            pub fn nullable(self) -> bool {
                match self { $(Column::$variant => !concat!($($nullable)?).is_empty()),+ }
            }

            /// The raw fields from which it is worked out.
            pub fn fields(self) -> &'static [Field] {
                match self { $(Column::$variant => &[$(Field::$field),*]),+ }
            }

            fn help(self) -> &'static str {
                match self { $(Column::$variant => concat!($($help),+).trim()),+ }
            }
        }
    };
}

columns! {
    /// When the sample was taken; 0 if the recording is not `timed`.
    Time "time_ns" Wide [Time];
    /// The CPU.
    Cpu "cpu" Small "or null" [Cpu];
    /// The process.
    Pid "pid" Small "or null" [Task];
    /// The thread.
    Tid "tid" Small "or null" [Task];
    /// The event's name.
    Event "event" Label [];
    /// Its key in `events`.
    EventId "event_id" Small [];
    /// How many events the sample stands for.
    Period "period" Wide "or null" [Period];
    /// The CPU's clock speed in the counter interval that holds the sample.
    Mhz "mhz" Small "or null" [Cpu, Time];
    /// The instruction's address.
    Ip "ip" Wide [Ip];
    /// The CPU was in the kernel.
    Kernel "kernel" Flag [Misc];
    /// The key in `threads`.
    ThreadId "thread_id" Wide "or null" [Task, Time];
    /// The key in `mappings` of the code.
    MappingId "mapping_id" Wide "or null" [Misc, Ip, Task, Time];
    /// The key in `symbols` of the function.
    SymbolId "symbol_id" Wide [Misc, Ip, Task, Time];
    /// The key in `stacks`.
    StackId "stack_id" Wide "or null" [Misc, Stack, Task, Time];
    /// The data's address; 0 if `has_addr` is false.
    Addr "addr" Wide [Addr];
    /// The data's address was recorded.
    HasAddr "has_addr" Flag [Addr];
    /// The data's physical address; 0 if unknown.
    PhysAddr "phys_addr" Wide [PhysAddr];
    /// The key in `mappings` of the data.
    DataMappingId "data_mapping_id" Wide "or null" [Addr, Task, Time];
    /// The key in `symbols` of the global variable.
    DataSymbolId "data_symbol_id" Wide "or null" [Addr, Task, Time];
    /// The NUMA node of the data's page.
    MemoryNode "memory_node" Small "or null" [Addr, PhysAddr, Task, Time];
    /// The access's latency in core cycles; null where the processor measured none.
    Weight "weight" Wide "or null" [Weight];
    /// The whole instruction's latency in core cycles, where the processor gives it apart.
    InstructionLatency "instruction_latency" Small "or null" [Weight];
    /// Where the data came from, such as `L2` or `remote RAM`.
    Source "source" Label "or null" [DataSrc];
    /// The kernel's `perf_mem_data_src`, from which `source` is told.
    DataSrc "data_src" Wide "or null" [DataSrc];
    /// 0 for the newest entry of its sample's branch stack.
    Position "position" Small [BranchFrom];
    /// The branch instruction's address.
    From "from" Wide [BranchFrom];
    /// The address that it went to.
    To "to" Wide [BranchTo];
    /// The key in `mappings` of `from`.
    FromMappingId "from_mapping_id" Wide "or null" [BranchFrom, Task, Time];
    /// The key in `mappings` of `to`.
    ToMappingId "to_mapping_id" Wide "or null" [BranchTo, Task, Time];
    /// The key in `symbols` of `from`.
    FromSymbolId "from_symbol_id" Wide [BranchFrom, Task, Time];
    /// The key in `symbols` of `to`.
    ToSymbolId "to_symbol_id" Wide [BranchTo, Task, Time];
    /// Null where the processor does not say.
    Mispredicted "mispredicted" Flag "or null" [BranchFlags];
    /// Where the straight run that this branch ends began; 0 for the oldest entry, and if only some kinds of branch were recorded.
    BlockStart "block_start" Wide [BranchTo];
    /// Core cycles since the branch before; null where the processor does not say.
    BlockCycles "cycles" Small "or null" [BranchFlags];
    /// The flags of the kernel's `perf_branch_entry`, whole.
    BranchFlags "flags" Wide [BranchFlags];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleTable {
    Samples,
    Branches,
}

impl SampleTable {
    pub fn name(self) -> &'static str {
        match self {
            SampleTable::Samples => "samples",
            SampleTable::Branches => "branches",
        }
    }

    #[rustfmt::skip]
    pub fn columns(self) -> &'static [Column] {
        use Column::*;
        match self {
            SampleTable::Samples => &[
                Time, Cpu, Pid, Tid, Event, EventId, Period, Mhz, Ip, Kernel, ThreadId, MappingId,
                SymbolId, StackId, Addr, HasAddr, PhysAddr, DataMappingId, DataSymbolId, MemoryNode,
                Weight, InstructionLatency, Source, DataSrc,
            ],
            SampleTable::Branches => &[
                Time, Cpu, Pid, Tid, Event, EventId, ThreadId, Position, From, To, FromMappingId, ToMappingId,
                FromSymbolId, ToSymbolId, Mispredicted, BlockStart, BlockCycles, BranchFlags,
            ],
        }
    }

    pub fn schema(self) -> Schema {
        let spec = |column: &Column| ColumnSpec {
            name: column.name(),
            data_type: match column.kind() {
                Kind::Flag => DataType::Boolean,
                Kind::Small => DataType::Int32,
                Kind::Wide => DataType::Int64,
                Kind::Label => label_type(),
            },
            nullable: column.nullable(),
            help: column.help(),
        };
        let help = match self {
            SampleTable::Samples => "One row for each sample, in no particular order.",
            SampleTable::Branches => "One row for each taken branch in a sample's branch stack.",
        };
        Schema { name: self.name(), help, columns: self.columns().iter().map(spec).collect() }
    }
}

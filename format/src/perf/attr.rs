//! The parts of `perf_event_attr` that decide how records are laid out and what they mean.

/// The bits of `Attr::sample_type`.
pub mod sample_type {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// The bits of `Attr::read_format`.
pub mod read_format {
    pub const TOTAL_TIME_ENABLED: u64 = 1 << 0;
    pub const TOTAL_TIME_RUNNING: u64 = 1 << 1;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    /// `type` in C: which PMU.
    pub pmu_type: u32,
    pub config: u64,
    /// A frequency in Hz if [`Attr::FREQ`] is set.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    /// The bit fields, `disabled` first.
    pub flags: u64,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_regs_intr: u64,
}

/// A sample's latencies, in core cycles. 0 means that the processor did not measure one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    pub access: u64,
    pub instruction: u16,
    pub retire: u16,
}

impl Attr {
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const FREQ: u64 = 1 << 10;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const BUILD_ID: u64 = 1 << 34;

    /// Reads an attribute of any size: the kernel takes missing fields as 0, and so does this.
    pub fn parse(bytes: &[u8]) -> Attr {
        let words = bytes.as_chunks().0;
        let word = |offset: usize| words.get(offset / 8).copied().map_or(0, u64::from_le_bytes);
        Attr {
            pmu_type: word(0) as u32,
            config: word(8),
            sample_period: word(16),
            sample_type: word(24),
            read_format: word(32),
            flags: word(40),
            config1: word(56),
            config2: word(64),
            branch_sample_type: word(72),
            sample_regs_user: word(80),
            sample_regs_intr: word(96),
        }
    }

    /// The inverse of [`Attr::parse`], with 0 in the fields that this type leaves out.
    pub fn to_bytes(&self) -> Vec<u8> {
        const SIZE: u64 = 104;
        let words = [
            SIZE << 32 | u64::from(self.pmu_type),
            self.config,
            self.sample_period,
            self.sample_type,
            self.read_format,
            self.flags,
            0,
            self.config1,
            self.config2,
            self.branch_sample_type,
            self.sample_regs_user,
            0,
            self.sample_regs_intr,
        ];
        words.map(u64::to_le_bytes).concat()
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    pub fn samples(&self, sample_type: u64) -> bool {
        self.sample_type & sample_type != 0
    }

    /// The period of samples that do not carry their own.
    pub fn fixed_period(&self) -> Option<u64> {
        (!self.has(Attr::FREQ) && self.sample_period != 0).then_some(self.sample_period)
    }

    /// Splits a sample's weight word according to this event's layout.
    #[inline]
    pub fn weights(&self, word: u64) -> Weights {
        if !self.samples(sample_type::WEIGHT_STRUCT) {
            return Weights { access: word, ..Weights::default() };
        }
        Weights {
            access: word & 0xffff_ffff,
            instruction: (word >> 32) as u16,
            retire: (word >> 48) as u16,
        }
    }
}

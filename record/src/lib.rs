//! The recorder: decides what this machine can measure, and records it.

pub mod plan;
pub mod session;

//! The recorder: decides what this machine can measure, and records it.

pub mod host;
pub mod plan;
pub mod session;
pub mod sys;
pub mod work;

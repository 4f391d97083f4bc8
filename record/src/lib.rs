//! The recorder: decides what this machine can measure, and records it.

pub mod cli;
pub mod described;
pub mod event;
pub mod host;
pub mod plan;
pub mod session;
pub mod sys;
pub mod validate;
pub mod work;

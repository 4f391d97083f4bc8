//! The recorder: decides what this machine can measure, and records it.

pub mod cli;
mod columns;
pub mod described;
mod doctor;
pub mod event;
mod freeze;
pub mod host;
mod list;
pub mod plan;
mod say;
mod session;
pub mod sys;
pub mod validate;
pub mod work;

pub use say::say;

//! `rec` at work on the running kernel, and in guests. Recordings are read with the format crate.

mod counters;
mod desk;
mod flight;
mod guests;
mod lifetime;
mod losses;
mod output;
mod resolve;
mod rotation;
mod scopes;
mod service;
mod symbols;

//! From a process, a time and an address to a mapping, a function and a source line.

mod binaries;
mod kernel;
mod lines;
mod names;
mod spaces;
mod threads;

pub use binaries::Binaries;
pub use lines::Lines;
pub use names::{Names, Origin, Scope, SymbolKey};
pub use spaces::{Found, Mapped, Spaces};
pub use threads::Threads;

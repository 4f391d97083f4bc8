//! One line for each stack, as flame graph tools read them.

use std::io::Write;

use anyhow::Result;

use super::printable;
use crate::report::Table;

pub fn folded(stacks: &Table, out: &mut impl Write) -> Result<()> {
    let (names, periods) =
        (stacks.frame.column("stack")?.str()?, stacks.frame.column("period")?.i64()?);
    for (stack, period) in names.iter().flatten().zip(periods.into_no_null_iter()) {
        writeln!(out, "{} {period}", printable(stack))?;
    }
    Ok(())
}

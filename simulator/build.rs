//! Copies the scheduler's state machine with bugs planted in it, for `tests/planted.rs` alone.
//!
//! The real source therefore has no switch. A bug whose place is gone fails only that test's build.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const SOURCE: &str = "../scheduler/src/state";

/// A file, a piece of it, and what takes that piece's place.
const EDITS: &[(&str, &str, &str)] = &[
    ("mod.rs", "#[cfg(test)]\nmod tests;", ""),
    ("mod.rs", "mod interface;", "use ebbtide_scheduler::state as interface;"),
    (
        "queries.rs",
        "if !self.queries.get(&id).is_some_and(current) {",
        "if !self.queries.get(&id).is_some_and(current) && !planted!(NoFencing) {",
    ),
    (
        "tasks.rs",
        "is_rerun && !stage.spec.repeatable;",
        "is_rerun && !stage.spec.repeatable && !planted!(PartialRerun);",
    ),
    (
        "stage.rs",
        "record: task.record.clone(),",
        "record: task.record.clone().map(|it| Record {
            serial: if planted!(PartialRerun) { 0 } else { it.serial }, ..it
        }),",
    ),
    (
        "loss.rs",
        "self.members.swap_remove(&id)",
        "self.members.swap_remove(&id).or_else(|| {
            let (_, dead) = self.departed.iter().find(|it| it.1.holder.id == id)?;
            let ghost = ebbtide_proto::Register { holder: dead.holder.clone(), ..Default::default() };
            planted!(LossHandledTwice).then(|| super::Member::new(ghost, self.now))
        })",
    ),
    (
        "drain.rs",
        "if holds_needed_outputs",
        "if (holds_needed_outputs && !planted!(EarlyRelease))",
    ),
    (
        "loss.rs",
        "self.members.keys().for_each(",
        "self.members.keys().filter(|_| !planted!(UntoldPeers)).for_each(",
    ),
    (
        "loss.rs",
        "self.sweep_again(id);",
        "if !planted!(SweepsDieWithSweeper) { self.sweep_again(id); }",
    ),
    (
        "dispatch.rs",
        "it.last_heard >= it.proves_alive_at",
        "(it.last_heard >= it.proves_alive_at || planted!(BlameByTheDead))",
    ),
    (
        "stage.rs",
        "self.changed |= was_readable && !task.is_readable();",
        "self.changed |= was_readable && !task.is_readable() && !planted!(UntoldCoordinator);",
    ),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = Path::new(&env::var("OUT_DIR")?).join("state");
    fs::create_dir_all(&out)?;
    for entry in fs::read_dir(SOURCE)? {
        let entry = entry?;
        if !entry.file_type()?.is_file() {
            continue;
        }
        let mut text = fs::read_to_string(entry.path())?;
        for (_, piece, planted) in EDITS.iter().filter(|(file, ..)| entry.file_name() == *file) {
            text = match text.matches(piece).count() {
                1 => text.replace(piece, planted),
                _ => format!("compile_error!({:?});", format!("build.rs needs one `{piece}` here")),
            };
        }
        fs::write(out.join(entry.file_name()), text)?;
    }
    fs::write(
        out.with_extension("include"),
        format!("#[path = {:?}] mod state;", out.join("mod.rs")),
    )?;
    Ok(())
}

//! Saves what code made, and says where each file went.

use sandbox_core::{Error, Figure, OutDir};

use crate::terminal;

pub(crate) fn save_figures(out: &OutDir, figures: &[Figure]) -> Result<(), Error> {
    let mut numbered = figures.iter().zip(1..);
    numbered.try_for_each(|(figure, n)| save_file(out, &format!("figure-{n}.png"), figure.bytes()))
}

pub(crate) fn save_file(out: &OutDir, name: &str, contents: &[u8]) -> Result<(), Error> {
    let path = out.save(name, contents)?;
    let renamed = match out.path().join(name) {
        wanted if wanted == path => String::new(),
        wanted if wanted.exists() => format!(" ({name} was taken)"),
        _ => format!(" (in place of {name})"),
    };
    terminal::say(format_args!("saved {}{renamed}", path.display()));
    Ok(())
}

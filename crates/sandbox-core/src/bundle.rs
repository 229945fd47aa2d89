//! The guest's Python source, embedded.

/// The container's command line. It reads [`SOURCES`] from stdin, and runs them.
pub(crate) const BOOT: &str = include_str!("../guest/boot.py");

macro_rules! package {
    ($($module:literal)*) => {
        concat!(
            "_atlas\0",
            include_str!("../guest/_atlas/__init__.py"),
            $("\0_atlas.", $module, "\0", include_str!(concat!("../guest/_atlas/", $module, ".py")),)*
        )
    };
}

/// Each module's name and source, with NUL between them.
pub(crate) const SOURCES: &str = package!(
    "child" "confinement" "ending" "failure" "figures" "imports" "kernel" "mailbox" "meters" "output"
    "plain" "preload" "program" "residue" "scratch" "stdin" "supervisor" "values" "watch" "wire"
    "worker"
);

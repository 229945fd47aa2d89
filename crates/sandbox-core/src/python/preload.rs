//! Which modules of the standard library a runner imports ahead of time. The code cannot tell.
//!
//! Each makes every fork slower. So a container that runs many programs imports only those that one
//! of them has named, and a container for one program imports the common ones if it has the time.

use std::collections::HashSet;

pub(crate) const COMMON: [&str; 14] = [
    "bisect",
    "collections",
    "collections.abc",
    "copy",
    "functools",
    "heapq",
    "itertools",
    "json",
    "math",
    "random",
    "re",
    "string",
    "traceback",
    "typing",
];
const OCCASIONAL: [&str; 9] = [
    "array",
    "dataclasses",
    "datetime",
    "decimal",
    "fractions",
    "operator",
    "queue",
    "statistics",
    "threading",
];

/// Those that stand in an `import` of the code's.
pub(crate) fn named_in(code: &str) -> Vec<&'static str> {
    let imports = code.lines().filter(|line| line.contains("import "));
    let words = imports.flat_map(|line| line.split([' ', '\t', ',', ';'])).collect::<HashSet<_>>();
    COMMON.into_iter().chain(OCCASIONAL).filter(|name| words.contains(name)).collect()
}

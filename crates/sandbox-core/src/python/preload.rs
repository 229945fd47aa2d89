//! Which modules of the standard library a runner imports ahead of time. The code cannot tell.

use std::collections::HashSet;

/// What much code needs. Each one makes every fork a little slower.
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
/// These are imported only for code that names them.
const OCCASIONAL: [&str; 8] =
    ["array", "dataclasses", "datetime", "decimal", "fractions", "operator", "queue", "threading"];

/// Those that stand in an `import` of the code's.
pub(crate) fn named_in(code: &[u8]) -> Vec<&'static str> {
    let code = String::from_utf8_lossy(code);
    let imports = code.lines().filter(|line| line.contains("import "));
    let words = imports.flat_map(|line| line.split([' ', '\t', ',', ';'])).collect::<HashSet<_>>();
    COMMON.into_iter().chain(OCCASIONAL).filter(|name| words.contains(name)).collect()
}

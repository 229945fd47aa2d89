//! Each target gets its seeds, and a fixed series of changes to them.

use std::{cell::Cell, fs, panic, path::Path, sync::Once};

use fastrand::Rng;

/// Values at the edges of what parsers take.
const WORDS: [&[u8]; 14] = [
    b"0",
    b"-1",
    b"1e308",
    b"18446744073709551615",
    b"null",
    b"\"\"",
    b"[]",
    b"\\ud800",
    b"../",
    b"%00",
    b"\r\n",
    b"\xc3\xa9",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
];

thread_local! {
    /// A runtime catches a task's panic, so this counts them where they begin.
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

fn count_panics() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.set(PANICS.get() + 1);
            report(info);
        }));
    });
}

fn changed(dice: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut input = seeds[dice.usize(..seeds.len())].clone();
    for _ in 0..dice.usize(1..4) {
        let other = &seeds[dice.usize(..seeds.len())];
        let new = match dice.u8(..4) {
            0 => vec![dice.u8(..)],
            1 => {
                other[dice.usize(..other.len())..].iter().take(dice.usize(..40)).copied().collect()
            }
            _ => WORDS[dice.usize(..WORDS.len())].to_vec(),
        };
        let start = dice.usize(..=input.len());
        // With the same length, the frames after it still line up.
        let taken = if dice.bool() { new.len() } else { dice.usize(..3) };
        input.splice(start..input.len().min(start + taken), new);
    }
    input
}

fn try_inputs(check: fn(&[u8]), inputs: impl Iterator<Item = Vec<u8>>) {
    count_panics();
    for input in inputs {
        let _ = panic::catch_unwind(|| check(&input));
        assert_eq!(PANICS.get(), 0, "the input was b\"{}\"", input.escape_ascii());
    }
}

fn try_seeds_of(name: &str, check: fn(&[u8]), count: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
    let files = fs::read_dir(folder).unwrap().map(|entry| fs::read(entry.unwrap().path()));
    let (mut seeds, mut dice) = (Vec::from_iter(files.map(Result::unwrap)), Rng::with_seed(1));
    seeds.sort();
    try_inputs(check, seeds.iter().cloned().chain((0..count).map(|_| changed(&mut dice, &seeds))));
}

#[test]
fn whatever_a_runner_says() {
    try_seeds_of("frames", atlas_fuzz::frames::check, 2000);
}

#[test]
fn whatever_a_workspace_says() {
    try_seeds_of("lanes", atlas_fuzz::lanes::check, 2000);
}

#[test]
fn whatever_a_browser_asks_of_the_proxy() {
    try_seeds_of("proxy", atlas_fuzz::proxy::check, 2000);
}

#[test]
fn whatever_code_and_a_host_with_a_secret_say() {
    try_seeds_of("intercept", atlas_fuzz::intercept::check, 1000);
}

#[test]
fn whatever_is_asked_of_the_server() {
    try_seeds_of("server", atlas_fuzz::server::check, 1000);
}

#[test]
fn whatever_becomes_of_a_repository() {
    let bytes = |seed| {
        let mut dice = Rng::with_seed(seed);
        Vec::from_iter((0..400).map(|_| dice.u8(..)))
    };
    try_inputs(atlas_fuzz::patch::check, (0..1000).map(bytes));
}

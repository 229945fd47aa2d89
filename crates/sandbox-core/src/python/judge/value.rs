//! Plain Python data, and when two pieces of it are the same.

use std::cmp::Ordering;

/// Searching a set for each item's match takes time in the square of its size.
const MAX_SEARCHED: usize = 2000;

/// A float that can be sorted. NaN equals itself, and zero has no sign.
#[derive(Debug, Clone, Copy)]
pub(super) struct Real(f64);

impl Real {
    pub(super) fn new(number: f64) -> Self {
        Self(if number.is_nan() { f64::NAN } else { number + 0.0 })
    }
}

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Real {}

/// The items of sets and dicts are kept sorted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    None,
    Bool(bool),
    /// Its sign and digits.
    Int(String),
    Float(Real),
    Complex(Real, Real),
    /// Code points, since Python's text may hold half of a surrogate pair.
    Text(Vec<u32>),
    Bytes(Vec<u32>),
    List(Vec<Value>),
    Tuple(Vec<Value>),
    Set(Vec<Value>),
    FrozenSet(Vec<Value>),
    Dict(Vec<(Value, Value)>),
}

pub(super) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub(super) fn is_close(given: f64, expected: f64, tolerance: f64) -> bool {
    expected.is_finite() && (given - expected).abs() <= tolerance * expected.abs().max(1.0)
}

fn text(text: &str) -> Value {
    Value::Text(text.chars().map(u32::from).collect())
}

fn float_key(number: f64) -> String {
    // Rust turns to an exponent where Python does, and writes it with no sign or padding.
    let written = format!("{number:?}").replace("inf", "Infinity");
    match written
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => written,
    }
}

impl Value {
    /// Forgets the types that JSON lacks, or gives `None` if JSON cannot hold the value. A set stays
    /// one, so that it can match an array in any order.
    pub(super) fn into_json(self) -> Option<Self> {
        let all = |items: Vec<Self>| items.into_iter().map(Self::into_json).collect::<Option<_>>();
        Some(match self {
            Self::Float(Real(number)) if number.is_nan() => text("NaN"),
            Self::Float(Real(f64::INFINITY)) => text("Infinity"),
            Self::Float(Real(f64::NEG_INFINITY)) => text("-Infinity"),
            Self::Float(Real(number)) if number.fract() == 0.0 => Self::Int(format!("{number:.0}")),
            Self::List(items) | Self::Tuple(items) => Self::List(all(items)?),
            Self::Set(items) | Self::FrozenSet(items) => Self::Set(sorted(all(items)?)),
            Self::Dict(pairs) => {
                let pair = |(key, item): (Self, Self)| Some((key.into_key()?, item.into_json()?));
                Self::Dict(sorted(pairs.into_iter().map(pair).collect::<Option<_>>()?))
            }
            Self::Bytes(_) | Self::Complex(..) => return None,
            same => same,
        })
    }

    /// The name that `json.dumps` gives a key.
    fn into_key(self) -> Option<Self> {
        Some(match self {
            Self::Text(_) => self,
            Self::None => text("null"),
            Self::Bool(flag) => text(&flag.to_string()),
            Self::Int(digits) => text(&digits),
            Self::Float(Real(number)) => text(&float_key(number)),
            _ => return None,
        })
    }

    fn number(&self) -> Option<f64> {
        match self {
            Self::Int(digits) => digits.parse().ok(),
            Self::Float(Real(number)) => Some(*number),
            _ => None,
        }
    }
}

/// How a value that was returned is held against the one that is expected.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rules {
    /// Both have been through [`Value::into_json`].
    pub(super) as_json: bool,
    pub(super) tolerance: f64,
}

impl Rules {
    pub(super) fn is_same(self, given: &Value, expected: &Value) -> bool {
        use Value::{Complex, Dict, Float, FrozenSet, Int, List, Set, Tuple};

        match (given, expected) {
            (List(a), List(b)) | (Tuple(a), Tuple(b)) => self.are_same(a, b.iter()),
            (Set(a), Set(b)) | (FrozenSet(a), FrozenSet(b)) => self.are_same_in_any_order(a, b),
            (Set(a), List(b)) if self.as_json => self.are_same_in_any_order(a, b),
            (Dict(a), Dict(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && self.is_same(&a.1, &b.1))
            }
            _ if given == expected => true,
            (Int(_), Float(_)) | (Float(_), Int(_)) if !self.as_json => false,
            (Complex(a, b), Complex(c, d)) => self.is_near(a.0, c.0) && self.is_near(b.0, d.0),
            _ => given.number().zip(expected.number()).is_some_and(|(a, b)| self.is_near(a, b)),
        }
    }

    fn are_same<'a>(
        self,
        given: &[Value],
        expected: impl ExactSizeIterator<Item = &'a Value>,
    ) -> bool {
        given.len() == expected.len() && given.iter().zip(expected).all(|(a, b)| self.is_same(a, b))
    }

    /// Sorting pairs the items up, unless they are only near, or hold sets that stand as arrays.
    fn are_same_in_any_order(self, given: &[Value], expected: &[Value]) -> bool {
        let mut unmatched = sorted(expected.iter().collect());
        if self.are_same(given, unmatched.iter().copied()) {
            return true;
        }
        let mut find_a_match = |item| {
            let at = unmatched.iter().position(|other| self.is_same(item, other));
            at.map(|at| unmatched.remove(at)).is_some()
        };
        given.len() == expected.len()
            && given.len() <= MAX_SEARCHED
            && given.iter().all(&mut find_a_match)
    }

    /// Two long integers that differ can be the same float, so no tolerance means no nearness.
    fn is_near(self, given: f64, expected: f64) -> bool {
        self.tolerance > 0.0 && is_close(given, expected, self.tolerance)
    }
}

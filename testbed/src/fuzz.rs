//! Seeded damage to JSON, for the tests of our parsers.
//!
//! Those parsers sit behind serde_json, which turns away nearly all random bytes. So most of the
//! damage here keeps the syntax, and changes the values, their types and their order.

use fastrand::Rng;
use serde_json::{Value, json};

/// A generator for each of a test's seeds. `DASHR_FUZZ=N` gives N times as many.
pub fn seeds(usual: u64) -> impl Iterator<Item = (u64, Rng)> {
    let times = std::env::var("DASHR_FUZZ").map_or(1, |times| times.parse().unwrap());
    (0..usual * times).map(|seed| (seed, Rng::with_seed(seed)))
}

/// Spoils, swaps, repeats or drops a few of these values.
pub fn values(values: &mut Vec<Value>, random: &mut Rng) {
    for _ in 0..random.usize(1..5) {
        let (a, b) = (random.usize(..values.len()), random.usize(..values.len()));
        match random.u8(..10) {
            0 => values.swap(a, b),
            1 => values.insert(a, values[b].clone()),
            2 if values.len() > 1 => drop(values.remove(a)),
            _ => {
                let donor = values[b].clone();
                spoil(&mut values[a], &donor, random);
            }
        }
    }
}

/// Puts something unexpected, or a part of the donor, in the place of a part of a value.
pub fn spoil(value: &mut Value, donor: &Value, random: &mut Rng) {
    let part = any_part(value, random);
    match (random.u8(..8), part) {
        (0, Value::Object(fields)) if !fields.is_empty() => {
            let key = random.choice(fields.keys()).unwrap().clone();
            fields.remove(&key);
        }
        (0..3, part) => *part = any_part(&mut donor.clone(), random).take(),
        (3..6, Value::Number(number)) => {
            let odd = [0, 1, 2, 7, u32::MAX.into(), i64::MAX as u64, u64::MAX - 1, u64::MAX];
            *number = random.choice(odd).unwrap().into();
        }
        (3..6, Value::String(text)) => {
            let odd = ["", " ", "\0", "\u{1b}[2J", "../..", "/", "{", "海", "\r\n", "user", "tool"];
            *text = random.choice(odd).unwrap().repeat(random.choice([1, 1, 5000]).unwrap());
        }
        (_, part) => {
            let odd = json!([null, true, -1, 0.5, 1e300, u64::MAX, "", [], [[]], [null], {}]);
            *part = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

/// Flips a bit, cuts the end off, or leaves a piece out.
pub fn bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..3) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes.truncate(at),
        _ => drop(bytes.drain(at..bytes.len().min(at + random.usize(1..40)))),
    }
}

fn any_part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let count = value.as_object().map(|it| it.len()).or(value.as_array().map(Vec::len));
    let Some(count @ 1..) = count.filter(|_| random.u8(..8) > 0) else { return value };
    let place = random.usize(..count);
    let part = match value {
        Value::Object(fields) => fields.values_mut().nth(place),
        list => list.get_mut(place),
    };
    any_part(part.unwrap(), random)
}

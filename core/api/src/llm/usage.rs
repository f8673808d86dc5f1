//! Tokens and money.

use std::fmt;
use std::ops::AddAssign;

use dashr_macros::data;
use serde::{Deserialize, Serialize};

/// [`Dollars`] counts in these parts of one, so that a sum is exact in any order.
const PARTS: f64 = 1e12;

/// Tokens, in four counts that do not overlap, and what they cost.
#[data]
#[derive(Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    #[optional]
    pub input: u64,
    /// Input that was read from the cache.
    #[optional]
    pub cache_read: u64,
    /// Input that was written to the cache.
    #[optional]
    pub cache_write: u64,
    /// Output, thinking included.
    #[optional]
    pub output: u64,
    /// What they cost. It is unknown if the cost of any part of a sum is.
    pub cost: Option<Dollars>,
    /// Whether a provider kept its counts to itself, so that these are too low.
    #[optional]
    pub is_partial: bool,
}

impl Usage {
    /// The size of the request.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// The request and its reply.
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost = match (self.cost, other.cost) {
            (Some(own), Some(more)) => Some(Dollars(own.0.saturating_add(more.0))),
            (own, _) if other == Self::new() => own,
            (_, more) if *self == Self::new() => more,
            _ => None,
        };
        self.is_partial |= other.is_partial;
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
    }
}

/// An amount of US dollars. In JSON it is a number, and as text it is such as `$1.37`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(u64);

impl From<f64> for Dollars {
    fn from(dollars: f64) -> Self {
        Self((dollars * PARTS).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.0 as f64 / PARTS
    }
}

impl fmt::Display for Dollars {
    /// A small amount gets more places, and only nothing shows as zero.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        match dollars {
            0.0 | 0.1.. => write!(formatter, "${dollars:.2}"),
            0.0001.. => write!(formatter, "${dollars:.4}"),
            _ => write!(formatter, "<$0.0001"),
        }
    }
}

/// What a model charges, in dollars for a million tokens.
#[data]
#[derive(PartialEq)]
pub struct Price {
    /// For plain input.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input that is read from the cache, if that differs from plain input.
    pub cache_read: Option<f64>,
    /// For input that is written to the cache, if that differs from plain input.
    pub cache_write: Option<f64>,
    /// Other prices for long requests.
    #[optional]
    pub tiers: Vec<Tier>,
}

/// The price of a long request, for all of its tokens.
#[data]
#[derive(PartialEq)]
pub struct Tier {
    /// It holds for a request of more tokens than this.
    pub above: u64,
    /// The price.
    #[serde(flatten)]
    pub price: Price,
}

impl Price {
    /// The cost of one request with its reply.
    pub fn of(&self, usage: &Usage) -> Dollars {
        let reached = self.tiers.iter().filter(|tier| usage.prompt() > tier.above);
        let price = reached.max_by_key(|tier| tier.above).map_or(self, |tier| &tier.price);
        let charges = [
            (usage.input, price.input),
            (usage.cache_read, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write, price.cache_write.unwrap_or(price.input)),
            (usage.output, price.output),
        ];
        charges.into_iter().map(|(tokens, rate)| tokens as f64 * rate / 1e6).sum::<f64>().into()
    }
}

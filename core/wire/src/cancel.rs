use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Callback, Error, Result};

/// Asks a long operation to stop and tidy up.
///
/// The signal travels one way, from the caller to the callee. A callee that wants to cancel a
/// part of its own work makes a [`child`](Self::child).
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    token: CancellationToken,
    /// Ends the task that watches a token across the boundary, once nobody here needs it.
    watching: Option<Arc<DropGuard>>,
}

/// Fires its [`Cancel`] when dropped.
#[derive(Debug)]
#[must_use = "dropping the guard cancels at once"]
pub struct CancelGuard {
    _guard: DropGuard,
}

impl Cancel {
    /// A signal that has not fired.
    pub fn new() -> Self {
        Self::default()
    }

    /// A signal that fires with this one, and can also be fired alone.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { token: self.token.child_token(), watching: self.watching.clone() }
    }

    /// Fires the signal.
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Fires the signal when the returned guard is dropped.
    pub fn guard(&self) -> CancelGuard {
        CancelGuard { _guard: self.token.clone().drop_guard() }
    }

    /// Whether the signal has fired.
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits for the signal.
    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    /// Runs a future, or drops it and fails with `CANCELLED` when the signal fires first.
    pub async fn run<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.token.run_until_cancelled(future).await.ok_or_else(Error::cancelled)
    }
}

/// A callback that returns when the signal fires, or nothing if it already has.
type Signal = Option<Callback<(), ()>>;

impl Serialize for Cancel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let signal: Signal = (!self.is_cancelled()).then(|| {
            Callback::with(self.clone(), |cancel, ()| async move {
                cancel.cancelled().await;
                Ok(())
            })
        });
        signal.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cancel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let token = CancellationToken::new();
        let Some(signal) = Signal::deserialize(deserializer)? else {
            token.cancel();
            return Ok(Self { token, watching: None });
        };
        let needed = CancellationToken::new();
        let cancel =
            Self { token: token.clone(), watching: Some(needed.clone().drop_guard().into()) };
        tokio::spawn(async move {
            if needed.run_until_cancelled(signal.call(())).await.is_some() {
                token.cancel();
            }
        });
        Ok(cancel)
    }
}

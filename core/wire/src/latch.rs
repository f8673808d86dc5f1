use serde::{Deserialize, Serialize};

use crate::Cancel;

/// Something that happens once, and that any number of tasks can wait for. Clones share it.
///
/// A [`Cancel`] asks work to stop. A latch only says that a moment has come. Like a `Cancel`,
/// one that is passed to a loaded library travels one way: setting it there is not seen here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Latch(Cancel);

/// Sets its [`Latch`] when dropped.
#[derive(Debug)]
#[must_use = "dropping the guard sets the latch at once"]
pub struct LatchGuard(Latch);

impl Latch {
    /// A latch that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Wakes all who wait, now and later.
    pub fn set(&self) {
        self.0.cancel();
    }

    /// Sets it when the returned guard is dropped.
    pub fn guard(&self) -> LatchGuard {
        LatchGuard(self.clone())
    }

    /// Whether it has been set.
    pub fn is_set(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it is set.
    pub async fn wait(&self) {
        self.0.cancelled().await;
    }
}

impl Drop for LatchGuard {
    fn drop(&mut self) {
        self.0.set();
    }
}

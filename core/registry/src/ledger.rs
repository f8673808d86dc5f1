//! The tree of effects, and the order in which it is undone.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use dashr_wire::{Callback, Code, Error, Latch, Result};
use parking_lot::Mutex;

/// An effect's label, and the effects that were made inside it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EffectTree {
    /// What was registered.
    pub label: String,
    /// Oldest first.
    pub children: Vec<EffectTree>,
}

/// Hears of an undo that failed, with the label of its effect.
pub(crate) type Reporter = Arc<dyn Fn(&str, Error) + Send + Sync>;

/// One effect, or a group of them.
pub(crate) struct Node {
    id: u64,
    label: String,
    parent: Weak<Node>,
    children: Mutex<BTreeMap<u64, Arc<Node>>>,
    undo: Mutex<Option<Callback<(), ()>>>,
    /// Fires when the group's setup has ended, which disposal waits for.
    set_up: Option<Latch>,
    closed: AtomicBool,
    disposing: AtomicBool,
    disposed: Latch,
    report: Reporter,
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

impl Node {
    pub fn root(label: &str, report: Reporter) -> Arc<Self> {
        Arc::new(Self::new(label.to_owned(), Weak::new(), report))
    }

    fn new(label: String, parent: Weak<Self>, report: Reporter) -> Self {
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            label,
            parent,
            children: Mutex::default(),
            undo: Mutex::default(),
            set_up: None,
            closed: AtomicBool::new(false),
            disposing: AtomicBool::new(false),
            disposed: Latch::new(),
            report,
        }
    }

    /// Adds an effect. If it is refused, its undo is run at once, so that nothing can leak.
    pub async fn add_effect(
        self: &Arc<Self>,
        label: String,
        undo: Callback<(), ()>,
    ) -> Result<Arc<Self>> {
        let node = Self::new(label, Arc::downgrade(self), self.report.clone());
        *node.undo.lock() = Some(undo);
        let node = Arc::new(node);
        if let Err(refusal) = self.adopt(&node) {
            node.dispose().await;
            return Err(refusal);
        }
        Ok(node)
    }

    pub fn add_group(self: &Arc<Self>, label: String, set_up: Option<Latch>) -> Result<Arc<Self>> {
        let node = Self::new(label, Arc::downgrade(self), self.report.clone());
        let node = Arc::new(Self { set_up, ..node });
        self.adopt(&node)?;
        Ok(node)
    }

    fn adopt(&self, node: &Arc<Self>) -> Result<()> {
        let mut children = self.children.lock();
        self.check_open()?;
        children.insert(node.id, node.clone());
        Ok(())
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::SeqCst) {
            return Err(self.disposed_error());
        }
        self.parent.upgrade().map_or(Ok(()), |parent| parent.check_open())
    }

    /// Unlike [`Self::check_open`], this passes while disposers run, as they may use services.
    pub fn check_alive(&self) -> Result<()> {
        if self.disposed.is_set() { Err(self.disposed_error()) } else { Ok(()) }
    }

    fn disposed_error(&self) -> Error {
        Code::Disposed.error(format!("the context of `{}` has been disposed", self.label))
    }

    /// Refuses new effects, here and below.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
    }

    /// Undoes the effect once. The work goes on even if the caller stops waiting.
    pub async fn dispose(self: &Arc<Self>) {
        self.start_disposal();
        self.disposed.wait().await;
    }

    fn start_disposal(self: &Arc<Self>) {
        self.close();
        if self.disposing.swap(true, Ordering::SeqCst) {
            return;
        }
        let node = self.clone();
        tokio::spawn(async move {
            if let Some(set_up) = &node.set_up {
                set_up.wait().await;
            }
            node.dispose_children().await;
            let undo = node.undo.lock().take();
            if let Some(undo) = undo
                && let Err(error) = undo.call(()).await
            {
                (node.report)(&node.label, error);
            }
            if let Some(parent) = node.parent.upgrade() {
                parent.children.lock().remove(&node.id);
            }
            node.disposed.set();
        });
    }

    /// Undoes the effects inside, one at a time, newest first.
    pub async fn dispose_children(&self) {
        let newest = || self.children.lock().last_key_value().map(|(_, child)| child.clone());
        while let Some(child) = newest() {
            child.dispose().await;
        }
    }

    pub fn effects(&self) -> Vec<EffectTree> {
        let children: Vec<_> = self.children.lock().values().cloned().collect();
        let tree =
            |child: Arc<Self>| EffectTree { label: child.label.clone(), children: child.effects() };
        children.into_iter().map(tree).collect()
    }
}

//! What sessions take on the disk, and `dashr session prune`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use camino::Utf8Path;
use dashr_host::{Launch, Listed, stored};
use dashr_sdk::Code;
use dashr_sdk::sessions::Sessions;
use dashr_transcript::counted;

use crate::{diagnostics, stdout};

#[derive(clap::Args)]
pub struct Prune {
    /// How long a session must have been unused, such as 30d, 12h or 2w
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Duration,
    /// Name the sessions, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

/// The bytes of each root session, if the store can tell.
pub struct Sizes(BTreeMap<String, u64>);

impl Sizes {
    pub async fn of(sessions: &dyn Sessions) -> Result<Self> {
        match sessions.sizes().await {
            Err(error) if error.code == Code::Unavailable => Ok(Self(BTreeMap::new())),
            sizes => Ok(Self(sizes?)),
        }
    }

    pub fn get(&self, id: &str) -> Option<u64> {
        self.0.get(id).copied()
    }

    pub fn text(&self, id: &str) -> String {
        self.get(id).map(rounded).unwrap_or_default()
    }
}

/// Says what is no one session's, once that is worth knowing.
pub fn mention_shared(home: &Utf8Path) {
    let bytes = |folder| {
        let files = home.join(folder).read_dir().into_iter().flatten().flatten();
        files.flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>()
    };
    let (checkpoints, index) = (bytes("checkpoints"), bytes("index"));
    if checkpoints + index >= 1_000_000 {
        let [checkpoints, index] = [checkpoints, index].map(rounded);
        diagnostics::line(format_args!(
            "all sessions also share {checkpoints} of checkpoints and {index} of search index"
        ));
    }
}

/// Such as `1.2 MB`.
fn rounded(bytes: u64) -> String {
    match bytes {
        ..999_000 => format!("{} kB", bytes.div_ceil(1000)),
        999_000..999_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

pub async fn prune(store: &Launch, Prune { older_than, dry_run }: Prune) -> Result<()> {
    let sessions = store.service::<dyn Sessions>().await?;
    let cutoff = SystemTime::UNIX_EPOCH.elapsed()?.saturating_sub(older_than).as_millis();
    let mut old = sessions.list(None).await?;
    old.retain(|summary| u128::from(summary.updated) <= cutoff);
    let (sizes, mut count) = (Sizes::of(&*sessions).await?, 0);
    for listed in Listed::all(&*sessions, &store.paths.home, old).await {
        let id = &listed.summary.header.id;
        let is_open = async || listed.is_live || sessions.is_open(id).await.unwrap_or(false);
        if is_open().await {
            diagnostics::line(format_args!("{id} is open, and stays"));
            continue;
        }
        if !dry_run {
            match sessions.remove(id).await {
                // It has been opened or removed just now.
                Err(error) if error.code == Code::NotFound || is_open().await => continue,
                removed => removed?,
            }
        }
        count += 1;
        stdout::line(super::row(&listed, &sizes))?;
    }
    if !dry_run {
        stored::sweep(store).await?;
    }
    let done = if dry_run { "would remove" } else { "removed" };
    diagnostics::line(format_args!("{done} {}", counted(count, "session")));
    Ok(())
}

fn age(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let units = [('h', 1), ('d', 24), ('w', 7 * 24)];
    let seconds = units.into_iter().find_map(|(unit, hours)| {
        text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(hours * 3600)
    });
    seconds
        .map(Duration::from_secs)
        .ok_or("give a whole number of hours, days or weeks, such as 30d")
}

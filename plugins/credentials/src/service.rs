//! Accounts, and where the key of each comes from.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use dashr_sdk::Table;
use dashr_sdk::credentials::{Account, Browser, Credentials, Grant, Key, SignIn, Source, Standing};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Entry;
use parking_lot::Mutex;

use crate::command;
use crate::file::{KeyFile, Stored};
use crate::secrets::{self, Secrets};

/// A grant is refreshed this many seconds before it runs out.
const MARGIN: u64 = 120;

pub struct Keeper {
    ctx: Context,
    file: KeyFile,
    passed_variables: Vec<String>,
    accounts: Table<Account>,
    secrets: Arc<Mutex<Secrets>>,
    /// What each command printed last. Agents that need a key at once wait for one run.
    printed: tokio::sync::Mutex<HashMap<String, String>>,
}

impl Keeper {
    pub fn new(ctx: Context, home: Utf8PathBuf, passed_variables: Vec<String>) -> Self {
        let keeper = Self {
            ctx,
            file: KeyFile::new(&home),
            passed_variables,
            accounts: Table::new("account"),
            secrets: Arc::default(),
            printed: Default::default(),
        };
        // This learns the stored secrets. A damaged file is the error of whoever needs a key.
        drop(keeper.stored());
        keeper
    }

    fn stored(&self) -> Result<Stored> {
        let stored = self.file.read()?;
        let mut secrets = self.secrets.lock();
        stored.secrets().for_each(|secret| secrets.add(secret));
        Ok(stored)
    }

    /// Two rows may declare one name, and then the first in order counts.
    fn account(&self, name: &str) -> Account {
        let mut accounts = self.accounts.visible(self.ctx.scope()).into_iter();
        accounts.find(|account| account.name == name).unwrap_or_else(|| Account::new(name))
    }

    /// The key that needs neither a command nor a refresh to be known.
    fn at_hand(&self, account: &Account) -> Result<Option<Key>> {
        let from = |name: &String| {
            Some(Key::new(secrets::variable(name)?, Source::Variable(name.clone())))
        };
        if let Some(key) = account.variables.iter().find_map(from) {
            return Ok(Some(key));
        }
        let stored = self.stored()?;
        let granted = || Some(Key::new(&stored.sign_ins.get(&account.name)?.key, Source::SignIn));
        Ok(stored.key(&account.name).map(|key| Key::new(key, Source::Stored)).or_else(granted))
    }

    async fn find(&self, name: &str, refused: Option<String>) -> Result<Option<Key>> {
        let account = self.account(name);
        let key = match (&account.command, &account.sign_in) {
            (Some(line), _) => Key::new(self.print(name, line, refused).await?, Source::Command),
            (None, sign_in) => match (self.at_hand(&account)?, sign_in) {
                (Some(key), Some(sign_in)) if key.source == Source::SignIn => {
                    // An exchange that was dropped halfway would lose the sign-in.
                    let fresh = fresh(self.file.clone(), name.to_owned(), sign_in.clone(), refused);
                    Key::new(tokio::spawn(fresh).await??, Source::SignIn)
                }
                (key, _) => return Ok(key),
            },
        };
        self.secrets.lock().add(&key.value);
        Ok(Some(key))
    }

    async fn print(&self, name: &str, line: &str, refused: Option<String>) -> Result<String> {
        let mut printed = self.printed.lock().await;
        if let Some(key) = printed.get(line).filter(|key| Some(*key) != refused.as_ref()) {
            return Ok(key.clone());
        }
        let key = command::run(&self.ctx, name, line, &self.file.home).await?;
        printed.insert(line.to_owned(), key.clone());
        Ok(key)
    }

    async fn keep(&self, name: &str, grant: Grant) -> Result<String> {
        let _lock = self.file.lock().await?;
        let mut stored = self.stored()?;
        self.secrets.lock().add(&grant.key);
        stored.put(name, grant);
        self.file.write(stored)?;
        Ok(format!("Stored the key for {name} in {}, which only you can read.", self.file.path))
    }

    async fn hold(&self, ctx: &Context, values: Vec<String>) -> Result<Effect> {
        let secrets = self.secrets.clone();
        values.iter().for_each(|value| secrets.lock().add(value));
        let release = async move {
            values.iter().for_each(|value| secrets.lock().remove(value));
            Ok(())
        };
        ctx.defer("secrets", release).await
    }
}

#[async_trait]
impl Credentials for Keeper {
    async fn declare(&self, ctx: &Context, account: Account) -> Result<Effect> {
        let label = format!("{} of {}", account.name, ctx.row());
        let values: Vec<_> =
            account.variables.iter().filter_map(|it| secrets::variable(it)).collect();
        if values.is_empty() {
            return self.accounts.insert(ctx, &label, account).await;
        }
        let declare = |ctx| async move {
            self.hold(&ctx, values).await?;
            self.accounts.insert(&ctx, &label, account).await.map(drop)
        };
        ctx.effect("account", declare).await
    }

    async fn conceal(&self, ctx: &Context, values: Vec<String>) -> Result<Effect> {
        self.hold(ctx, values.iter().flat_map(|value| secrets::parts(value)).collect()).await
    }

    async fn accounts(&self) -> Result<Vec<Standing>> {
        let (mut accounts, mut names) = (self.accounts.visible(self.ctx.scope()), HashSet::new());
        accounts.retain(|account| names.insert(account.name.clone()));
        let standing = |account: Account| {
            let source = match account.command {
                Some(_) => Some(Source::Command),
                None => self.at_hand(&account)?.map(|key| key.source),
            };
            Ok(Standing::new(account).with_source(source))
        };
        accounts.into_iter().map(standing).collect()
    }

    async fn key(&self, account: &str) -> Result<Option<Key>> {
        self.find(account, None).await
    }

    async fn renew(&self, account: &str, refused: Key) -> Result<Option<Key>> {
        let key = self.find(account, Some(refused.value.clone())).await?;
        Ok(key.filter(|key| key.value != refused.value))
    }

    async fn store(&self, account: &str, key: &str) -> Result<String> {
        let key = command::plain_key(key).ok_or_else(|| {
            Code::Config.error(match key.trim() {
                "" => "no key was given, so nothing was stored",
                _ => "a key is one word of plain ASCII, and that is not; paste the key alone",
            })
        })?;
        self.keep(account, Grant::new(key)).await
    }

    async fn sign_in(&self, account: &str, browser: Browser) -> Result<String> {
        let sign_in = self.account(account).sign_in.ok_or_else(|| {
            Code::Config.error(format!("{account} has no sign-in by browser; give it a key"))
        })?;
        let earlier = self.stored()?.sign_ins.remove(account).and_then(|grant| grant.state);
        self.keep(account, sign_in.begin(browser, earlier).await?).await
    }

    async fn remove(&self, account: &str) -> Result<bool> {
        let _lock = self.file.lock().await?;
        let mut stored = self.stored()?;
        match stored.remove(account) {
            true => self.file.write(stored).map(|()| true),
            false => Ok(false),
        }
    }

    async fn hidden_variables(&self, also: Vec<String>) -> Result<Vec<String>> {
        let accounts = self.accounts.visible(self.ctx.scope());
        let named = accounts.into_iter().flat_map(|account| account.variables).chain(also);
        let hidden = self.secrets.lock().with_copies(named.collect());
        Ok(hidden.into_iter().filter(|name| !self.passed_variables.contains(name)).collect())
    }

    async fn mask(&self, mut entry: Entry) -> Result<Entry> {
        self.secrets.lock().mask_entry(&mut entry);
        Ok(entry)
    }
}

/// The key of a sign-in, refreshed if need be. A refresh token works once, hence the lock.
async fn fresh(
    file: KeyFile,
    name: String,
    sign_in: Handle<dyn SignIn>,
    refused: Option<String>,
) -> Result<String> {
    let _lock = file.lock().await?;
    let mut stored = file.read()?;
    let grant = stored.sign_ins.remove(&name).ok_or_else(|| {
        Code::Config.error(format!("{name} has just been logged out; run `dashr login {name}`"))
    })?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if grant.expires > Some(now + MARGIN) && Some(&grant.key) != refused.as_ref() {
        return Ok(grant.key);
    }
    let grant = sign_in.refresh(grant).await?;
    let key = grant.key.clone();
    stored.put(&name, grant);
    file.write(stored).map(|()| key)
}

//! Tries again after a transient failure, and holds the whole tree back during a rate limit.

use std::collections::HashMap;
use std::time::Duration;

use dashr_sdk::llm::{Generation, Reply, Setback, order};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Record;
use dashr_sdk::user::Notice;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// How many times a request is tried again.
    max_retries: u32,
    /// Milliseconds before the first retry. Each later one waits twice as long.
    first_delay_ms: u32,
    /// The longest wait, in seconds. If a provider asks for more, the request fails at once.
    max_delay: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_retries: 5, first_delay_ms: 500, max_delay: 120 }
    }
}

struct Retry {
    ctx: Context,
    config: Config,
    pauses: Mutex<HashMap<String, Pause>>,
}

/// A provider's rate limit.
struct Pause {
    until: Instant,
    /// Children that hit one limit together cause one notice.
    silent_until: Instant,
}

/// An attempt has failed, and another follows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retrying {
    retry: u32,
    delay_ms: u128,
    error: Error,
}

impl Record for Retrying {
    const TYPE: &'static str = "llm/retry";
}

/// Tries a model request again after a failure that may pass.
#[plugin(name = "retry", smoke = include_str!("../retry-smoke.yml"))]
async fn retry(ctx: Context, config: Config) -> Result<()> {
    let retry = Arc::new(Retry { ctx: ctx.clone(), config, pauses: Mutex::default() });
    ctx.ordered(order::RETRY).wrap(retry.clone(), Retry::persist).await?;
    ctx.ordered(order::PAUSE).wrap(retry, Retry::hold_back).await?;
    Ok(())
}

impl Retry {
    async fn persist(self: Arc<Self>, event: Generation, next: Next<Generation>) -> Result<Reply> {
        let mut retry = 0;
        loop {
            let error = match next.run().await {
                Err(error) if error.code == Code::Transient => error,
                outcome => return outcome,
            };
            retry += 1;
            let setback = Setback::of(&error);
            let delay = self.delay(&setback, retry).map_err(|why| give_up(error.clone(), &why))?;
            if !setback.is_rate_limit || self.announce_pause(&event.model.provider, delay) {
                let (seconds, most) = (delay.as_secs_f64(), self.config.max_retries);
                let text = format!("Retry {retry} of {most} in {seconds:.1} s: {error}");
                self.ctx.within(&event.agent.scope).emit(Notice::warning(text)).await;
            }
            let record = Retrying { retry, delay_ms: delay.as_millis(), error };
            event.agent.session.log(&record).await?;
            sleep(delay).await;
        }
    }

    /// Sits inside the queue, so that a request that was already waiting there is held back too.
    async fn hold_back(
        self: Arc<Self>,
        event: Generation,
        next: Next<Generation>,
    ) -> Result<Reply> {
        let provider = &event.model.provider;
        while let Some(until) = self.paused_until(provider) {
            sleep_until(until).await;
        }
        next.run().await.inspect_err(|error| {
            let setback = Setback::of(error);
            if let (true, Ok(delay)) = (setback.is_rate_limit, self.delay(&setback, 1)) {
                self.pause(provider, delay);
            }
        })
    }

    /// The wait before a retry, or why there is to be none.
    fn delay(&self, setback: &Setback, retry: u32) -> Result<Duration, String> {
        let longest = Duration::from_secs(self.config.max_delay.into());
        match setback.retry_after_ms.map(Duration::from_millis) {
            _ if retry > self.config.max_retries => Err(format!("attempts made: {retry}")),
            Some(asked) if asked > longest => Err(format!(
                "the provider asks for a wait of {} s, and `retry.max_delay` is {}",
                asked.as_secs(),
                longest.as_secs()
            )),
            Some(asked) => Ok(asked),
            None => {
                let first = Duration::from_millis(self.config.first_delay_ms.into());
                let doubled = first.saturating_mul(2_u32.saturating_pow(retry - 1)).min(longest);
                // Jitter keeps children that failed together from coming back together.
                Ok(doubled.mul_f64(1.0 + fastrand::f64() / 10.0).min(longest))
            }
        }
    }

    fn paused_until(&self, provider: &str) -> Option<Instant> {
        Some(self.pauses.lock().get(provider)?.until).filter(|until| *until > Instant::now())
    }

    fn pause(&self, provider: &str, delay: Duration) {
        let now = Instant::now();
        let mut pauses = self.pauses.lock();
        let pause =
            pauses.entry(provider.to_owned()).or_insert(Pause { until: now, silent_until: now });
        pause.until = pause.until.max(now + delay);
    }

    /// Extends the pause, and says whether the person has yet to hear of it.
    fn announce_pause(&self, provider: &str, delay: Duration) -> bool {
        self.pause(provider, delay);
        let now = Instant::now();
        let mut pauses = self.pauses.lock();
        let unheard = pauses.get_mut(provider).filter(|pause| pause.silent_until <= now);
        unheard.map(|pause| pause.silent_until = now + delay).is_some()
    }
}

fn give_up(mut error: Error, why: &str) -> Error {
    error.code = Code::Failed;
    error.message = format!("{} ({why}; `--continue` takes the session up again)", error.message);
    Setback::of(&error).with_is_exhausted(true).attach(error)
}

//! A mounted preset with a scripted person in front of it, for tests that are not async.

use dashr_sdk::agents::{Agents, Delivery};
use dashr_sdk::commands::{Commands, Invocation};
use dashr_sdk::message::{Message, source};
use dashr_sdk::prelude::*;
use dashr_testbed::{Bed, DONE, Reply, Request, say, script};
use tokio::runtime::Runtime;

use crate::mounted::{Mounted, Person};

pub struct Desk<'a> {
    pub person: Arc<Person>,
    bed: &'a Bed,
    preset: &'static str,
    mounted: Mounted,
    agents: Handle<dyn Agents>,
    runtime: Runtime,
}

impl<'a> Desk<'a> {
    pub fn open(bed: &'a Bed, preset: &'static str) -> Self {
        Self::start(bed, preset, None)
    }

    fn start(bed: &'a Bed, preset: &'static str, resume: Option<String>) -> Self {
        let runtime = Runtime::new().unwrap();
        let mounted = runtime.block_on(Mounted::start(bed, preset, resume));
        let agents = runtime.block_on(mounted.service());
        Self { person: mounted.person.clone(), bed, preset, mounted, agents, runtime }
    }

    /// Sends a request that these replies and a final answer meet. It returns their results.
    pub fn turn(&self, replies: impl IntoIterator<Item = Reply>) -> Vec<String> {
        let replies: Vec<_> = replies.into_iter().collect();
        let count = replies.len();
        self.bed.model.play(script(replies.into_iter().chain([say(DONE)])));
        self.send();
        self.settle();
        let results = self.last_request().results();
        results[results.len() - count..].to_vec()
    }

    /// Sends a request, and does not wait.
    pub fn send(&self) {
        let request = Message::user(source::USER, "Go on.");
        self.runtime
            .block_on(self.agents.send(&self.mounted.agent.id, request, Delivery::FollowUp))
            .unwrap();
    }

    /// Runs a slash command, and waits for any turns that it starts.
    pub fn command(&self, name: &str, arguments: &str) -> Result<String> {
        let text = self.runtime.block_on(async {
            let commands = self.mounted.service::<dyn Commands>().await;
            let commands = commands.list(&self.mounted.agent.scope).await?;
            let command = commands.iter().find(|command| command.name == name).unwrap();
            command
                .run
                .call(Invocation::new(self.mounted.agent.clone()).with_arguments(arguments))
                .await
        });
        self.settle();
        text
    }

    pub fn settle(&self) {
        let outcome =
            self.runtime.block_on(self.agents.settled(&self.mounted.agent.id, Cancel::new()));
        assert_eq!(outcome.unwrap().error, None);
    }

    pub fn last_request(&self) -> Arc<Request> {
        self.bed.model.requests().pop().unwrap()
    }

    /// Closes the session and opens it again.
    pub fn resume(self) -> Self {
        let (bed, preset, id) = (self.bed, self.preset, self.mounted.agent.id.clone());
        drop(self);
        Self::start(bed, preset, Some(id))
    }
}

impl Drop for Desk<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(self.mounted.close());
    }
}

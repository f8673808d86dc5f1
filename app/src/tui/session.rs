//! What the view knows of the session in front, all of it gathered from updates.

use std::collections::HashMap;

use dashr_host::protocol::{Member, State, total};
use dashr_sdk::llm::Usage;
use dashr_sdk::shell::JobStatus;
use dashr_sdk::user::Printed;
use dashr_transcript::{Conversation, Tail};

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub root: Conversation,
    /// The agents below the root, each after its parent.
    pub children: Vec<Child>,
    pub state: State,
    /// The id of the child that the person has opened, if any.
    pub opened: Option<String>,
    /// How many items each agent had when it left the front.
    pub printed: HashMap<String, usize>,
    /// The programs that are running, oldest first.
    programs: Vec<(Printed, Tail)>,
    /// What the root has spent in this launch.
    spent: Usage,
}

pub struct Child {
    pub member: Member,
    pub conversation: Conversation,
}

impl Session {
    pub fn hear(&mut self, member: Member) {
        if member.parent.is_none() {
            (self.id, self.spent) = (member.id, member.usage);
        } else if let Some(child) = self.child(&member.id) {
            child.member = member;
        } else {
            let parent =
                self.children.iter().position(|it| Some(&it.member.id) == member.parent.as_ref());
            let after_parent = parent.map_or(0, |at| at + 1);
            let later = self.children[after_parent..].iter();
            let elders = later.take_while(|it| it.member.depth >= member.depth).count();
            let child = Child { member, conversation: Conversation::default() };
            self.children.insert(after_parent + elders, child);
        }
    }

    pub fn hear_printed(&mut self, mut printed: Printed) {
        let (text, mut tail) = (std::mem::take(&mut printed.text), Tail::default());
        match self.programs.iter().position(|(it, _)| it.source == printed.source) {
            Some(at) if printed.has_ended => drop(self.programs.remove(at)),
            Some(at) => self.programs[at].1.push(&text),
            None if printed.has_ended => {}
            None => {
                tail.push(&text);
                self.programs.push((printed, tail));
            }
        }
    }

    pub fn opened(&self) -> Option<&Child> {
        self.children.iter().find(|child| Some(&child.member.id) == self.opened.as_ref())
    }

    /// The id of the agent in front.
    pub fn front_id(&self) -> &str {
        self.opened.as_ref().unwrap_or(&self.id)
    }

    pub fn front(&self) -> &Conversation {
        self.opened().map_or(&self.root, |child| &child.conversation)
    }

    /// The title and output of each program of the agent in front, less its jobs.
    pub fn programs(&self) -> impl Iterator<Item = (&str, &Tail)> {
        let is_job = |source: &str| self.state.jobs.iter().any(|job| job.id == source);
        let own = self
            .programs
            .iter()
            .filter(move |(it, _)| it.agent == self.front_id() && !is_job(&it.source));
        own.map(|(printed, tail)| (printed.title.as_str(), tail))
    }

    pub fn running_jobs(&self) -> usize {
        self.state.jobs.iter().filter(|job| job.status == JobStatus::Running).count()
    }

    pub fn child(&mut self, id: &str) -> Option<&mut Child> {
        self.children.iter_mut().find(|child| child.member.id == id)
    }

    /// What the whole tree has spent, with the root's steps in earlier launches.
    pub fn usage(&self) -> Usage {
        let children = self.children.iter().map(|child| &child.member.usage);
        total(children.chain([&self.spent, &self.state.earlier]))
    }
}

impl Child {
    pub fn name(&self) -> &str {
        if self.member.label.is_empty() { self.number() } else { &self.member.label }
    }

    /// Its id less the root's, as `/agents` lists it.
    pub fn number(&self) -> &str {
        self.member.id.split_once('.').map_or("", |(_, number)| number)
    }

    pub fn is_running(&self) -> bool {
        self.conversation.turn_began.is_some()
    }
}

//! What the view knows of the session in front, all of it gathered from updates.

use dashr_host::protocol::{Member, State, total};
use dashr_sdk::llm::Usage;
use dashr_transcript::Conversation;

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub root: Conversation,
    /// The agents below the root, each after its parent.
    pub children: Vec<Child>,
    pub state: State,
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
        if self.member.label.is_empty() { &self.member.id } else { &self.member.label }
    }

    pub fn is_running(&self) -> bool {
        self.conversation.turn_began.is_some()
    }
}

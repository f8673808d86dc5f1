//! Ways to decide the reply to each request.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Reply, Request};

/// A function from a request to its reply. A panic in it fails the run.
pub type Scenario = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// Answers each request with the next reply, whatever its purpose. One request too many fails.
pub fn script(replies: impl IntoIterator<Item = Reply>) -> Scenario {
    let replies = Mutex::new(VecDeque::from_iter(replies));
    Arc::new(move |request| {
        let next = replies.lock().pop_front();
        next.unwrap_or_else(|| panic!("one request too many; it ends with: {}", request.last()))
    })
}

/// Gives each agent its own run of a script.
///
/// A child plays the role that is named last, as `ROLE=name`, in its first request, and the root
/// plays `root`. The replies of a role that is named after a purpose, such as `query`, answer all
/// requests of that purpose, the last of them for ever.
pub fn team<const N: usize>(roles: [(&str, Vec<Reply>); N]) -> Scenario {
    let roles: HashMap<String, Vec<Reply>> =
        roles.into_iter().map(|(role, replies)| (role.into(), replies)).collect();
    let agents: Mutex<HashMap<String, Scenario>> = Mutex::default();
    let served: Mutex<HashMap<String, usize>> = Mutex::default();
    Arc::new(move |request| {
        let replies =
            |role: &str| roles.get(role).unwrap_or_else(|| panic!("`{role}` has no script"));
        if request.purpose() != "agent" {
            let replies = replies(request.purpose());
            let turn = *served
                .lock()
                .entry(request.purpose().into())
                .and_modify(|it| *it += 1)
                .or_default();
            return replies[turn.min(replies.len() - 1)].clone();
        }
        let own = || script(replies(&role_of(request)).clone());
        let scenario = agents.lock().entry(request.session().into()).or_insert_with(own).clone();
        scenario(request)
    })
}

fn role_of(first: &Request) -> String {
    let told = first.texts(|role| role == "user").concat();
    let named = told.rsplit_once("ROLE=").filter(|_| first.session().contains('.'));
    named.map_or("root".into(), |(_, rest)| {
        rest.chars().take_while(char::is_ascii_lowercase).collect()
    })
}

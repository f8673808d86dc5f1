//! From a process to the supervisor that starts it, with its rules and its route.

use dashr_sdk::prelude::*;
use dashr_sdk::sandbox::{Mode, Policy, Process};

use super::Confined;
use crate::plan::{self, Plan, Program, Route, Rules, WrapperPlan};
use crate::{confinement, explain, hiding, unattended};

impl Confined {
    pub(super) async fn supervised(&self, mut process: Process) -> Result<Process> {
        let mut hidden = self.credentials.hidden_variables(self.hide_env.clone()).await?;
        hidden.retain(|name| !process.env.contains_key(name));
        process.env_remove.append(&mut hidden);
        unattended::apply(&mut process);
        process.cwd.get_or_insert_with(|| self.layout.paths.workspace.clone());
        let Policy { mode, network, runs_nothing, .. } = self.policy_now();
        if runs_nothing && !process.unconfined {
            return Err(Code::Denied.error(explain::describe(self)));
        }
        let mut program = Program {
            name: std::mem::replace(&mut process.program, self.supervision.program()),
            args: std::mem::replace(&mut process.args, vec![plan::ARGUMENT.into()]),
            cwd: None,
            namespaces: Vec::new(),
            may_stay: process.may_stay,
            mark: self.supervision.mark.clone(),
            rules: Rules { enforcement: self.enforcement.clone(), ..Rules::default() },
        };
        let leftovers = self.supervision.leftovers()?;
        let route = if process.unconfined || mode == Mode::DangerFullAccess {
            program.rules.is_offline = !(network || process.unconfined);
            Route::Direct(self.supervision.lifetime()?)
        } else if process.only_reads && self.can_do_without_a_view() {
            program.rules = confinement::for_reading(&self.layout, self.enforcement.clone());
            Route::Direct(self.supervision.lifetime()?)
        } else {
            let confinement = self.confinement().await?;
            program.rules = confinement.rules(&mode);
            program.cwd = process.cwd.take_if(|cwd| !cwd.is_dir());
            process.env = confinement.variables(&mode).into_iter().chain(process.env).collect();
            if self.hiding.is_active() {
                process.env.extend(hiding::git_variables(&self.layout));
            }
            match &confinement.server {
                Some(server) => Route::Server(server.door.clone()),
                None => Route::Direct(self.supervision.lifetime()?),
            }
        };
        let plan = Plan::Wrapper(WrapperPlan { program, leftovers, route });
        process.env.insert(plan::VARIABLE.into(), serde_json::to_string(&plan)?);
        Ok(process)
    }

    /// Only a view hides denied files, and limits hosts where connections cannot be stopped.
    fn can_do_without_a_view(&self) -> bool {
        !self.hiding.is_active() && self.enforcement.why_always_online().is_none()
    }
}

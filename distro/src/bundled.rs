//! `inventory` finds no plugin in a crate that the binary never names.

use dashr_agent_loop as _;
use dashr_budget as _;
use dashr_checkpoints as _;
use dashr_compaction as _;
use dashr_control_prompt as _;
use dashr_credentials as _;
use dashr_files as _;
use dashr_harness as _;
use dashr_instructions as _;
use dashr_ipython as _;
use dashr_llm as _;
use dashr_mcp as _;
use dashr_planning as _;
use dashr_prompt as _;
use dashr_providers as _;
use dashr_recall as _;
use dashr_rlm_mode as _;
use dashr_sandbox as _;
use dashr_session as _;
use dashr_shell as _;
use dashr_subagent as _;
use dashr_tool_catalog as _;
use dashr_tools as _;
use dashr_web as _;
use dashr_workflow as _;

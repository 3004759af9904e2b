//! The MCP server. This file speaks the protocol, and `tools` holds what a client can call.

mod arguments;
mod bounds;
mod tools;

use crate::base::error::Failure;
use crate::base::progress::Progress;
use crate::base::stop::{Reason, Stop};
use crate::contract::Draft;
use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tools::{McpSession, ToolReply};

const INSTRUCTIONS: &str = "escrow has a sandboxed agent work toward a goal, and merges its changes only if the probes pass. \
    Call suggest for scopes and probes, preview with the whole contract, and run with the preview's digest. \
    Report the receipt as it is: its verdict is the result.";

/// Progress is sent at least this often, so that a client does not give up on a long run.
const HEARTBEAT: Duration = Duration::from_secs(5);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one client on standard input and output, until it goes away.
pub fn serve(flags: Draft) -> Result<()> {
    let server = Server(Arc::new(McpSession::new(flags)));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        let connection = server.serve(rmcp::transport::stdio()).await?;
        connection.waiting().await?;
        Ok(())
    });
    // Runs that are still going are told to stop, and get this time to store their receipts.
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    served
}

struct Server(Arc<McpSession>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let identity = Implementation::new("escrow", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(identity)
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !tools::list().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", request.name),
                None,
            ));
        }
        let stop = Stop::new().map_err(internal_error)?;
        let _stop_on_drop = StopOnDrop(stop.clone());
        // This function keeps a sender of its own, since a closed channel would wake the loop below without end.
        let (phase_sender, mut phase) = watch::channel(String::new());

        let mut call = tokio::task::spawn_blocking({
            let session = self.0.clone();
            let progress = LatestPhase(phase_sender.clone());
            let stop = stop.clone();
            let arguments = request.arguments.unwrap_or_default().into();
            move || session.call(&request.name, arguments, &progress, &stop)
        });

        let mut notifications = 0;
        let reply = loop {
            tokio::select! {
                joined = &mut call => break joined.map_err(internal_error)?,
                () = context.ct.cancelled(), if stop.reason().is_none() => stop.fire(Reason::Interrupted),
                _ = tokio::time::timeout(HEARTBEAT, phase.changed()) => {
                    let message = phase.borrow().clone();
                    notifications += 1;
                    notify_progress(&context, notifications, message).await;
                }
            }
        };
        Ok(to_result(reply).into())
    }
}

/// Sends progress if the client asked for it. The protocol wants a `number` that grows with each notification.
async fn notify_progress(context: &RequestContext<RoleServer>, number: u32, message: String) {
    if let Some(token) = context.meta.get_progress_token() {
        let progress = ProgressNotificationParam::new(token, number.into()).with_message(message);
        _ = context.peer.notify_progress(progress).await;
    }
}

/// A tool's failure goes into its result, where the model can read it, and is no error of the protocol.
fn to_result(reply: Result<ToolReply>) -> CallToolResult {
    match reply {
        Ok(ToolReply { text, data }) => {
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = data;
            result
        }
        Err(error) => {
            let message = Failure::from_error(error).describe();
            CallToolResult::error(vec![ContentBlock::text(message)])
        }
    }
}

fn internal_error(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

/// Keeps only the phase that a run entered last, so that a slow client cannot hold the run up.
struct LatestPhase(watch::Sender<String>);

impl Progress for LatestPhase {
    fn phase(&self, lane: usize, phase: &str) {
        self.0.send_replace(format!("lane {lane}: {phase}"));
    }

    fn output(&self, _: usize, _: &[u8]) {}
}

/// Ends a run whose request is dropped, as when the client goes away.
struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.fire(Reason::Interrupted);
    }
}

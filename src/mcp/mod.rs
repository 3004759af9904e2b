//! The MCP server: the protocol's side of it.

mod tools;

use crate::base::error::Failure;
use crate::base::progress::Progress;
use crate::base::stop::{Reason, Stop};
use crate::contract::Draft;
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
use tools::Tools;

const INSTRUCTIONS: &str = "escrow has a sandboxed agent work toward a goal, and merges its changes only if the probes pass. \
    Call suggest for scopes and probes, preview with the whole contract, and run with the preview's digest. \
    Report the receipt as it is: its verdict is the result.";

pub fn serve(flags: Draft) -> anyhow::Result<()> {
    let server = Server(Arc::new(Tools::new(flags)));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        anyhow::Ok(
            server
                .serve(rmcp::transport::stdio())
                .await?
                .waiting()
                .await?,
        )
    });
    // Runs that are still going have been told to stop, and store their receipts.
    runtime.shutdown_timeout(Duration::from_secs(10));
    served.map(drop)
}

struct Server(Arc<Tools>);

/// The latest thing that happened. A slow client misses the rest.
struct Latest(watch::Sender<String>);

impl Progress for Latest {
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
        Ok(ListToolsResult::with_all_items(Tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        const HEARTBEAT: Duration = Duration::from_secs(5);
        let internal =
            |error: &dyn std::fmt::Display| ErrorData::internal_error(error.to_string(), None);
        let (tools, stop, (sender, mut latest)) = (
            self.0.clone(),
            StopOnDrop(Stop::new().map_err(|error| internal(&error))?),
            watch::channel(String::new()),
        );
        let (progress, own_stop) = (Arc::new(Latest(sender)), stop.0.clone());
        let reporter = progress.clone();
        let mut call = tokio::task::spawn_blocking(move || {
            tools.call(
                &request.name,
                request.arguments.unwrap_or_default().into(),
                &*reporter,
                &own_stop,
            )
        });
        let mut steps = 0.0;
        let answer = loop {
            tokio::select! {
                answer = &mut call => break answer.map_err(|error| internal(&error))?,
                () = context.ct.cancelled(), if stop.0.reason().is_none() => stop.0.fire(Reason::Interrupted),
                _ = tokio::time::timeout(HEARTBEAT, latest.changed()) => {
                    let Some(token) = context.meta.get_progress_token() else { continue };
                    let message = latest.borrow().clone();
                    steps += 1.0;
                    let progress = ProgressNotificationParam::new(token, steps).with_message(message);
                    _ = context.peer.notify_progress(progress).await;
                }
            }
        };
        Ok(match answer {
            Ok(tools::Answer { text, data }) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
                result.structured_content = data;
                result
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(
                Failure::from_error(error).describe(),
            )]),
        }
        .into())
    }
}

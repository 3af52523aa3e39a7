//! The Ledger contract.

use gridcoop_model::{JobId, Micros, Name};
use gridcoop_proto::v1::ledger_server::Ledger;
use gridcoop_proto::v1::{self, get_balances_response::Balance, post_response::Refusal};
use gridcoop_proto::wire_time;
use gridcoop_service_kit::caller::Caller;
use gridcoop_service_kit::database::status;
use gridcoop_service_kit::verifier::Verifier;
use tonic::{Request, Response, Status};

use crate::charge::Charge;
use crate::database::Database;
use crate::evidence;

const MAX_BATCH: usize = 1000;
const PAGE: u16 = 1000;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    pub database: Database,
    pub verifier: Verifier,
}

#[tonic::async_trait]
impl Ledger for Service {
    async fn post(&self, request: Request<v1::PostRequest>) -> Reply<v1::PostResponse> {
        Caller::of(&request)?.gridqueue()?;
        let batch = request.into_inner().evidence;
        if batch.len() > MAX_BATCH {
            return Err(Status::invalid_argument(format!("post at most {MAX_BATCH} attempts in one call")));
        }
        let mut claims = Vec::with_capacity(batch.len());
        for evidence in batch {
            claims.push(evidence::examine(&self.verifier, evidence).await?);
            // Checking signatures never waits, and would keep the thread for the whole batch.
            tokio::task::coop::consume_budget().await;
        }
        let mut refusals = Vec::new();
        for (index, reason) in self.database.post(&claims).await.map_err(status)? {
            tracing::warn!(evidence = %evidence::fingerprint(&claims[index].evidence), reason, "evidence was refused");
            refusals.push(Refusal { index: index as u32, reason });
        }
        Ok(Response::new(v1::PostResponse { refusals }))
    }

    async fn check_project(&self, _: Request<v1::CheckProjectRequest>) -> Reply<v1::Allowance> {
        Err(Status::not_found("there is no such project"))
    }

    type WatchAllowancesStream = tonic::codegen::BoxStream<v1::WatchAllowancesResponse>;

    async fn watch_allowances(&self, _: Request<v1::WatchAllowancesRequest>) -> Reply<Self::WatchAllowancesStream> {
        Err(Status::unimplemented("there are no projects"))
    }

    async fn list_usage(&self, request: Request<v1::ListUsageRequest>) -> Reply<v1::ListUsageResponse> {
        let user = Caller::of(&request)?.user()?;
        let v1::ListUsageRequest { job, page_token } = request.into_inner();
        let after = if page_token.is_empty() { Ok(0) } else { page_token.parse() };
        let after = after.map_err(|_| Status::invalid_argument("the page token is not one that the ledger gave"))?;
        let only = (!user.staff).then_some(&user.name);
        let page = self.database.usage(only, job.map(JobId), after, PAGE).await.map_err(status)?;
        let next_page_token = page.get(usize::from(PAGE) - 1).map(|(entry, _)| entry.to_string()).unwrap_or_default();
        let usage = page.iter().map(|(_, charge)| wire_usage(charge)).collect();
        Ok(Response::new(v1::ListUsageResponse { usage, next_page_token }))
    }

    async fn get_balances(&self, request: Request<v1::GetBalancesRequest>) -> Reply<v1::GetBalancesResponse> {
        let user = Caller::of(&request)?.user()?;
        let balances = self.database.balances((!user.staff).then_some(&user.institution)).await.map_err(status)?;
        let balance =
            |(account, amount): (Name, Micros)| Balance { account: account.to_string(), amount_micros: amount.0 };
        Ok(Response::new(v1::GetBalancesResponse { balances: balances.into_iter().map(balance).collect() }))
    }
}

fn wire_usage(charge: &Charge) -> v1::Usage {
    v1::Usage {
        job: charge.job.0,
        member: charge.member,
        attempt: charge.attempt.to_string(),
        user: charge.user.to_string(),
        payer: charge.payer.to_string(),
        provider: charge.provider.to_string(),
        bes: charge.bes.to_string(),
        queue: charge.queue.to_string(),
        cores: charge.cores.0,
        core_seconds: f64::from(charge.cores.0) * charge.billed_microseconds as f64 / 1e6,
        amount_micros: charge.amount_micros.0,
        ruling: charge.ruling.to_string(),
        started_at: Some(wire_time(charge.started_at)),
        ended_at: Some(wire_time(charge.ended_at)),
    }
}

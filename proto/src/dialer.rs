//! How planners and executors reach the scheduler.

use std::time::{Duration, Instant};

use tonic::transport::Endpoint;
use tonic::{Code, Status};

use crate::net::{CONTROL_PATIENCE, MAX_MESSAGE_BYTES, NetError, root_cause};
use crate::scheduler_client::SchedulerClient;
use crate::trust::{Signed, Trust};

/// Reaches the scheduler, however late it starts or often it restarts.
pub struct SchedulerDialer {
    endpoint: Endpoint,
    trust: Trust,
    pause: Duration,
    connected: Option<Instant>,
    /// How many connections in a row have ended as soon as they were made.
    hang_ups: u32,
}

impl SchedulerDialer {
    const FIRST_PAUSE: Duration = Duration::from_millis(10);
    const LONGEST_PAUSE: Duration = Duration::from_millis(250);
    const SHORT_CONNECTION: Duration = Duration::from_secs(1);
    const SUSPICIOUS_HANG_UPS: u32 = 3;

    pub fn new(address: &str, trust: &Trust) -> Result<Self, NetError> {
        Ok(Self {
            endpoint: trust.endpoint(address, CONTROL_PATIENCE)?,
            trust: trust.clone(),
            pause: Duration::ZERO,
            connected: None,
            hang_ups: 0,
        })
    }

    pub async fn dial(&mut self) -> SchedulerClient<Signed> {
        self.review_last_connection();
        let mut reported = String::new();
        loop {
            tokio::time::sleep(self.pause).await;
            self.pause = (self.pause * 2).clamp(Self::FIRST_PAUSE, Self::LONGEST_PAUSE);
            let cause = match self.endpoint.connect().await {
                Ok(channel) => {
                    self.connected = Some(Instant::now());
                    return SchedulerClient::new(self.trust.sign(channel))
                        .max_decoding_message_size(MAX_MESSAGE_BYTES);
                }
                Err(error) => root_cause(&error).to_string(),
            };
            // A refused certificate must be told, also after a wait for the scheduler to start.
            if cause != reported {
                tracing::info!("waiting for the scheduler at {}: {cause}", self.endpoint.uri());
                reported = cause;
            }
        }
    }

    /// A server of TLS can tell a caller in plain text nothing, and just hangs up.
    fn review_last_connection(&mut self) {
        let was_short =
            self.connected.take().is_some_and(|it| it.elapsed() < Self::SHORT_CONNECTION);
        match was_short {
            true => self.hang_ups = self.hang_ups.saturating_add(1),
            false => (self.hang_ups, self.pause) = (0, Duration::ZERO),
        }
        if self.hang_ups == Self::SUSPICIOUS_HANG_UPS && self.trust.authority.is_none() {
            tracing::warn!(
                "the scheduler keeps hanging up: if it has --tls-cert, set --tls-ca here"
            );
        }
    }
}

/// Why dialling again would not help, if a stream ended so.
pub fn refusal(status: &Status) -> Option<String> {
    match status.code() {
        Code::FailedPrecondition | Code::Unauthenticated => Some(status.message().into()),
        Code::Unimplemented => Some("that address is not a scheduler's".into()),
        _ => None,
    }
}

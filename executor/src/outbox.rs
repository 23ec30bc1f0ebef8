//! What an executor has to tell the scheduler, in order.

use ebbtide_proto::net::OUTBOX_MESSAGES;
use ebbtide_proto::{FromExecutor, from_executor};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Outbox {
    messages: mpsc::Sender<FromExecutor>,
    overflowed: CancellationToken,
}

impl Outbox {
    pub fn open() -> (Self, mpsc::Receiver<FromExecutor>) {
        let (messages, outgoing) = mpsc::channel(OUTBOX_MESSAGES);
        (Self { messages, overflowed: CancellationToken::new() }, outgoing)
    }

    pub async fn overflowed(&self) {
        self.overflowed.cancelled().await
    }

    /// A message that does not fit ends the registration, so none is ever lost unnoticed.
    pub fn send(&self, body: from_executor::Body) {
        if let Err(mpsc::error::TrySendError::Full(_)) =
            self.messages.try_send(FromExecutor { body: Some(body) })
        {
            self.overflowed.cancel();
        }
    }
}

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use lapin::{
    Acker,
    message::Delivery,
    options::{BasicAckOptions, BasicNackOptions, BasicRejectOptions},
};
use rehop_broker::Broker;
use tower::{Layer, Service};

use crate::{
    Action, Error, Handle, HandlerError, Message, Queue, State, attempt,
    engine::{self, default_consumer_name},
    mover::Mover,
    nack_guard::{NackGuard, Scope},
    verdict::{Fate, Settlement},
};

/// The middleware as a tower layer, for an application that consumes on its own lapin channel.
///
/// The layer settles each delivery. Prefetch, concurrency, reconnecting and shutdown stay with
/// the application; [`Consumer`](crate::Consumer) does those too.
///
/// ```no_run
/// use futures::StreamExt;
/// use rehop_consumer::{Broker, Queue, RetryLayer, handler, lapin};
/// use tower::{Layer, ServiceExt};
///
/// # async fn run(broker: Broker, orders: Queue, mut deliveries: lapin::Consumer) -> Result<(), Box<dyn std::error::Error>> {
/// let service = RetryLayer::connect(&broker, orders).await?.layer(handler(|_message| async { Ok(()) }));
/// while let Some(delivery) = deliveries.next().await {
///     service.clone().oneshot(delivery?).await?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct RetryLayer {
    mover: Arc<Mover>,
    handle: Handle,
    guard: Arc<NackGuard>,
}

/// A handler inside a [`RetryLayer`]: a service that takes a lapin delivery and settles it.
///
/// While a rung or the parking lot is unreachable, or the queue is paused, its calls wait. After an error the delivery is
/// unsettled, and closing the channel gives it back.
#[derive(Debug, Clone)]
pub struct Retry<S> {
    layer: RetryLayer,
    handler: S,
}

impl RetryLayer {
    /// Checks that the queue's parking lot exists. Copies are published on a connection of the
    /// layer's own, so that a broker alarm does not stop the application's acks.
    pub async fn connect(broker: &Broker, queue: Queue) -> Result<Self, Error> {
        let broker = engine::resolve(&queue, broker)?;
        if queue.rate_limit.is_some() {
            return Err(Error::Setting {
                queue: queue.name,
                problem: "`RetryLayer` takes no rate limit; put tower's around it",
            });
        }
        if queue.order.is_some() {
            return Err(Error::Setting {
                queue: queue.name,
                problem: "`RetryLayer` cannot keep an `order`; use `Consumer`",
            });
        }
        let name = default_consumer_name();
        let connection = broker
            .connect(&format!("{name} checks {}", queue.name))
            .await?;
        let handle = Handle::default();
        handle.add(&queue.name);
        let mover = Arc::new(Mover::new(queue, &name, handle.clone(), &broker, None));
        let checked = mover.engine.meet(&connection, broker.vhost()).await;
        connection.close().await;
        checked?;
        mover.engine.status.set(State::Consuming);
        Ok(Self {
            mover,
            handle,
            guard: NackGuard::new(&broker, Scope::Layer),
        })
    }

    /// Says whether messages are held or halted, and resumes after a halt: the layer does not probe.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    async fn process<S>(self, handler: S, delivery: Delivery) -> Result<Action, Error>
    where
        S: Service<Message, Response = (), Error: Into<HandlerError>>,
    {
        let (mover, engine) = (&self.mover, &self.mover.engine);
        let received = tokio::time::Instant::now();
        engine.status.released().await;
        engine.check_service()?;
        if let Some(halt) = engine.halt() {
            if !engine.status.take_resume() {
                return Err(Error::Halted(halt));
            }
            engine.resume();
            engine.status.set(State::Consuming);
        }
        let acker = delivery.acker.clone();
        let message = engine.message(delivery);
        let verdict = attempt::judge(engine, handler, &message).await;
        if matches!(verdict.fate, Fate::Unhandled) {
            engine.check_service()?;
        }
        let (settlement, action) = mover
            .carry_out(&verdict, &message, &self.guard, received)
            .await;
        // It was resumed meanwhile, if the halt is gone; the message is then tried afresh.
        if verdict.is_spared
            && let Some(halt) = engine.halt()
        {
            return Err(Error::Halted(halt));
        }
        match settle(&acker, settlement).await {
            Ok(true) => Ok(action),
            unsettled => Err(Error::ChannelLost {
                queue: engine.queue.name.clone(),
                source: unsettled.err(),
            }),
        }
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, handler: S) -> Retry<S> {
        Retry {
            layer: self.clone(),
            handler,
        }
    }
}

impl<S> Service<Delivery> for Retry<S>
where
    S: Service<Message, Response = (), Error: Into<HandlerError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Action;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Action, Error>>;

    /// Always ready: each call waits for its own clone of the handler. If that fails, so does the call.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, delivery: Delivery) -> Self::Future {
        Box::pin(self.layer.clone().process(self.handler.clone(), delivery))
    }
}

/// lapin answers `false`, not an error, where the channel is gone.
async fn settle(acker: &Acker, settlement: Settlement) -> Result<bool, lapin::Error> {
    match settlement {
        Settlement::Ack => acker.ack(BasicAckOptions::default()).await,
        Settlement::Nack => acker.nack(BasicNackOptions::default()).await,
        Settlement::Requeue => acker.reject(BasicRejectOptions { requeue: true }).await,
    }
}

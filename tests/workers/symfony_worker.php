<?php
// A Symfony Messenger worker, wired as FrameworkBundle would wire it. The transport `async`
// reads the queue `orders`, and failed jobs end in the queue `failed`.
//
// Usage: php symfony_worker.php work | send ID... KIND
// Jobs fail until $STATE/fixed exists. KIND is `timeout` or `invalid`.
// SERIALIZER=json selects the Symfony serializer in place of the default, PHP's own.

namespace Shop;

use Symfony\Component\DependencyInjection\Container;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpTransport;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\Connection;
use Symfony\Component\Messenger\EventListener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Transport\Sender\SendersLocator;
use Symfony\Component\Messenger\Transport\Serialization;
use Symfony\Component\Messenger\Worker;
use Symfony\Component\Serializer\Encoder\JsonEncoder;
use Symfony\Component\Serializer\Normalizer;
use Symfony\Component\Serializer\Serializer;

// Debian's packages have an autoloader each, in place of Composer's.
foreach ([
    'DependencyInjection', 'ErrorHandler', 'EventDispatcher', 'Messenger',
    'Messenger/Bridge/Amqp', 'PropertyAccess', 'PropertyInfo', 'Serializer',
] as $component) {
    require_once "Symfony/Component/$component/autoload.php";
}

final class PlaceOrder
{
    public function __construct(public string $order, public string $kind)
    {
    }
}

function placeOrder(PlaceOrder $job): void
{
    echo "attempt $job->order\n";
    $state = getenv('STATE');
    if (!file_exists("$state/fixed")) {
        throw $job->kind === 'timeout'
            ? new \RuntimeException("stock service timed out for order $job->order")
            : new \InvalidArgumentException("order $job->order has no valid address");
    }
    is_dir("$state/done") || mkdir("$state/done");
    touch("$state/done/$job->order");
}

function serializer(): Serialization\SerializerInterface
{
    if (getenv('SERIALIZER') !== 'json') {
        return new Serialization\PhpSerializer();
    }
    $types = new \Symfony\Component\PropertyInfo\Extractor\ReflectionExtractor();

    return new Serialization\Serializer(new Serializer([
        new Serialization\Normalizer\FlattenExceptionNormalizer(),
        new Normalizer\DateTimeNormalizer(),
        new Normalizer\ArrayDenormalizer(),
        new Normalizer\ObjectNormalizer(null, null, null, $types),
    ], [new JsonEncoder()]));
}

function transport(string $name): AmqpTransport
{
    // The last part of the DSN names both the exchange and the queue.
    $connection = Connection::fromDsn(getenv('AMQP_URL')."/$name", ['confirm_timeout' => 5]);
    $transport = new AmqpTransport($connection, serializer());
    $transport->setup();

    return $transport;
}

function forAsync(object $service): Container
{
    $container = new Container();
    $container->set('async', $service);

    return $container;
}

$async = transport('orders');
$bus = new MessageBus([
    new Middleware\AddBusNameStampMiddleware('messenger.bus.default'),
    new Middleware\RejectRedeliveredMessageMiddleware(),
    new Middleware\FailedMessageProcessingMiddleware(),
    new Middleware\SendMessageMiddleware(new SendersLocator([PlaceOrder::class => ['async']], forAsync($async))),
    new Middleware\HandleMessageMiddleware(new HandlersLocator([PlaceOrder::class => [placeOrder(...)]])),
]);

$command = $argv[1] ?? '';
if ($command === 'work') {
    $events = new EventDispatcher();
    $events->addSubscriber(new EventListener\AddErrorDetailsStampListener());
    $events->addSubscriber(new EventListener\SendFailedMessageForRetryListener(
        forAsync($async),
        forAsync(new MultiplierRetryStrategy(1, 100)),
    ));
    $events->addSubscriber(new EventListener\SendFailedMessageToFailureTransportListener(forAsync(transport('failed'))));
    (new Worker(['async' => $async], $bus, $events))->run(['sleep' => 50_000]);
} elseif ($command === 'send' && $argc > 3) {
    foreach (array_slice($argv, 2, -1) as $order) {
        $bus->dispatch(new PlaceOrder($order, $argv[$argc - 1]));
    }
} else {
    fwrite(STDERR, "Usage: php symfony_worker.php work | send ID... KIND\n");
    exit(2);
}

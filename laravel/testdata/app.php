<?php
// A minimal Laravel application with the stock Redis and cache settings.
//
//   app.php ADDRESS binary               prints PHP_BINARY
//   app.php ADDRESS lock NAME            prints the owner, or "busy"
//   app.php ADDRESS release NAME OWNER   prints "released" or "refused"
//   app.php ADDRESS schedule TICK KIND GUARD...
//
// "schedule" is schedule:run at the Unix time TICK, on an event of the KIND call,
// exec or command. The event prints "ran", and lasts until stdin ends. A second
// event prints "survived".

require 'Illuminate/autoload.php';

use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Console\Scheduling\ScheduleRunCommand;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\Facade;
use Symfony\Component\Console\Input\ArrayInput;
use Symfony\Component\Console\Output\NullOutput;

[, $address, $action] = $argv;
$args = array_slice($argv, 3);
[$host, $port] = explode(':', $address);

// As in a booted application, where a failed unserialize() throws.
error_reporting(E_ALL & ~E_DEPRECATED);
set_error_handler(function ($level, $message, $file, $line) {
    if (error_reporting() & $level) {
        throw new ErrorException($message, 0, $level, $file, $line);
    }
});
date_default_timezone_set('Asia/Kolkata');

$app = new class(__DIR__) extends Illuminate\Foundation\Application {
    public function isDownForMaintenance()
    {
        return false;
    }
};
$app->instance('env', 'production');
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['redis' => [
        'client' => 'phpredis',
        'options' => ['prefix' => 'laravel_database_'],
        'default' => ['host' => $host, 'port' => $port, 'database' => 0],
        'cache' => ['host' => $host, 'port' => $port, 'database' => 1],
    ]],
    'cache' => [
        'default' => 'redis',
        'prefix' => 'laravel_cache'.(version_compare($app->version(), '11', '<') ? '' : ':'),
        'stores' => ['redis' => ['driver' => 'redis', 'connection' => 'cache', 'lock_connection' => 'default']],
    ],
]));
$app->register(Illuminate\Redis\RedisServiceProvider::class);
$app->register(Illuminate\Cache\CacheServiceProvider::class);
$app->instance(ExceptionHandler::class, new class($app) extends Illuminate\Foundation\Exceptions\Handler {
    public function report(Throwable $e)
    {
        throw $e;
    }
});
Facade::setFacadeApplication($app);

switch ($action) {
    case 'binary':
        echo PHP_BINARY, "\n";
        break;

    case 'lock':
        $lock = Cache::lock($args[0], 60);
        echo $lock->get() ? $lock->owner() : 'busy', "\n";
        break;

    case 'release':
        echo Cache::restoreLock($args[0], $args[1])->release() ? 'released' : 'refused', "\n";
        break;

    case 'schedule':
        Carbon::setTestNow(Carbon::createFromTimestamp($args[0], date_default_timezone_get()));
        $schedule = $app->instance(Schedule::class, new Schedule);
        $event = match ($args[1]) {
            'call' => $schedule->call(fn () => null)->name('report'),
            'exec' => $schedule->exec('true'),
            'command' => $schedule->command('report:send --force'),
        };
        foreach (array_slice($args, 2) as $guard) {
            $event->$guard();
        }
        $event->before(function () {
            echo "ran\n";
            stream_get_contents(STDIN);
        });
        $schedule->call(function () {
            echo "survived\n";
        });

        $command = new ScheduleRunCommand;
        $command->setLaravel($app);
        exit($command->run(new ArrayInput([]), new NullOutput));
}

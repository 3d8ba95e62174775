<?php
// The subset of WordPress that the snippet in docs/woocommerce.md uses. `php -S` runs it for each request.
$hooks = [];
function add_action($name, $function) { $GLOBALS['hooks'][$name][] = $function; }
function do_action($name) { foreach ($GLOBALS['hooks'][$name] ?? [] as $function) $function(); }
function get_current_user_id() { return (int) ($_COOKIE['account'] ?? 0); }
function is_user_logged_in() { return get_current_user_id() > 0; }
function admin_url($path) { return "http://{$_SERVER['HTTP_HOST']}/wp-admin/$path"; }
function nocache_headers() { header('Cache-Control: no-cache, must-revalidate, max-age=0, no-store, private'); }
function wp_send_json($value) { header('Content-Type: application/json'); exit(json_encode($value)); }

require getenv('SNIPPET');
do_action('init');

$path = parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
if ($path === '/wp-admin/admin-ajax.php') {
    do_action((is_user_logged_in() ? 'wp_ajax_' : 'wp_ajax_nopriv_') . $_GET['action']);
    http_response_code(400);
} elseif ($path === '/account') {
    setcookie('account', $_GET['id'] ?? '', ['path' => '/', 'httponly' => true]);
    header('Location: /');
} else {
    echo getenv('PAGE');
    do_action('wp_footer');
}

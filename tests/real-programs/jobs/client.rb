# Sidekiq's own client behind a socket: it enqueues a job for each line, and answers with the job's id.
require "socket"
require_relative "jobs"

Socket.tcp_server_loop("0.0.0.0", 7000) do |connection|
  name = connection.gets
  connection.puts(Deliver.perform_async(name.chomp)) if name
ensure
  connection.close
end

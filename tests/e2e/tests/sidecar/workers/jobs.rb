# A Sidekiq job that runs until its name is in the Redis set `finish`.
class Work
  include Sidekiq::Worker

  def perform(name)
    Sidekiq.redis { |redis| redis.hset("started", name, Socket.gethostname) }
    sleep 0.2 until Sidekiq.redis { |redis| redis.sismember("finish", name) }
    Sidekiq.redis { |redis| redis.rpush("done", name) }
  end
end

# Sidekiq's job: it delivers its item, and runs until the backend has taken that.
require "net/http"
require "sidekiq"

class Deliver
  include Sidekiq::Worker

  def perform(name)
    %w[started done].each do |path|
      url = URI("#{ENV.fetch("BACKEND")}/#{path}")
      sleep 0.5 until Net::HTTP.post(url, name, "Content-Type" => "text/plain").is_a?(Net::HTTPSuccess)
    end
  end
end
